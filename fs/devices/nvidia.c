/* The health of NVIDIA's GPUs, through NVML. */
#include <dlfcn.h>
#include <stdio.h>

#include "fs/devices/nvml.h"
#include "fs/devices/vendor.h"
#include "lib/abi/clock.h"
#include "lib/abi/pci.h"
#include "lib/base/memory.h"

#define MOST_EVENTS_AT_ONCE 64

static struct {
#define MEMBER(name, ...) int (*name)(__VA_ARGS__); /* NOLINT(bugprone-macro-parentheses) */
	NVML_FUNCTIONS(MEMBER)
	const char *(*ErrorString)(int error);
} nvml;

/* An older driver lacks some. */
#define CALL(name, ...) (nvml.name ? nvml.name(__VA_ARGS__) : NVML_FUNCTION_NOT_FOUND)

struct device {
	void *handle; /* NULL if NVML has refused it */
	void *events; /* NULL if it has none */
	uint64_t xid_count, xid;
	int64_t xid_ns;
};

static const char *error_text(int error)
{
	return (nvml.ErrorString ? nvml.ErrorString(error) : NULL) ?: "an unknown error";
}

static unsigned find_devices(struct failure *why)
{
	void *library = dlopen("libnvidia-ml.so.1", RTLD_LAZY);
	unsigned count = 0;

	if (!library) {
		failure_set(why, "NVML: %s", dlerror());
		return 0;
	}
#define RESOLVE(name, ...) nvml.name = dlsym(library, "nvml" #name);
	NVML_FUNCTIONS(RESOLVE)
	RESOLVE(ErrorString)

	const int error = CALL(Init_v2, ) ?: CALL(DeviceGetCount_v2, &count);

	failure_set(why, "NVML: %s", error ? error_text(error) : "no device");
	return error ? 0 : count;
}

/* Whether the call gave an answer. The first error's reason stays. */
static bool answers(struct device_news *news, const char *what, int error)
{
	const bool is_plain_lack = error == NVML_NOT_SUPPORTED || error == NVML_FUNCTION_NOT_FOUND;

	news->is_lost |= error == NVML_GPU_IS_LOST;
	if (error && !is_plain_lack && !*news->trouble)
		snprintf(news->trouble, sizeof(news->trouble), "NVML gives no %s: %s", what,
			 error_text(error));
	return !error;
}

static void *open_device(unsigned index, struct device_news *news)
{
	struct device *device = must_calloc(1, sizeof(*device));
	struct nvml_pci pci;
	void *handle = NULL, *events = NULL;

	news->has_counters = true;
	if (!answers(news, "access", CALL(DeviceGetHandleByIndex_v2, index, &handle)))
		return device;
	device->handle = handle;
	answers(news, "name", CALL(DeviceGetName, handle, news->name, sizeof(news->name)));
	answers(news, "UUID", CALL(DeviceGetUUID, handle, news->uuid, sizeof(news->uuid)));
	if (answers(news, "bus address", CALL(DeviceGetPciInfo_v3, handle, &pci)))
		news->address = pci_address(pci.domain, pci.bus, pci.device);
	if (answers(news, "XID errors",
		    CALL(EventSetCreate, &events)
			    ?: CALL(DeviceRegisterEvents, handle, NVML_XID_EVENT, events)))
		device->events = events;
	return device;
}

static void read_memory(void *handle, struct device_news *news)
{
	struct nvml_memory_v2 memory = {.version = NVML_MEMORY_V2};
	struct nvml_memory older;

	if (!CALL(DeviceGetMemoryInfo_v2, handle, &memory))
		news->figures[DEVICE_MEMORY_BYTES] = 1 + (int64_t)memory.used;
	else if (answers(news, "memory use", CALL(DeviceGetMemoryInfo, handle, &older)))
		news->figures[DEVICE_MEMORY_BYTES] = 1 + (int64_t)older.used;
}

/* Its other reasons are no fault: the device is idle, or someone has chosen its clock. */
static void read_throttle(void *handle, struct device_news *news)
{
	uint64_t reasons = 0;

	if (!answers(news, "reasons for its clock",
		     nvml.DeviceGetCurrentClocksEventReasons
			     ? nvml.DeviceGetCurrentClocksEventReasons(handle, &reasons)
			     : CALL(DeviceGetCurrentClocksThrottleReasons, handle, &reasons)))
		return;
	add_throttle_reason(news, NOT_THROTTLED);
	if (reasons & (NVML_SOFTWARE_THERMAL | NVML_HARDWARE_THERMAL))
		add_throttle_reason(news, "thermal");
	if (reasons & (NVML_POWER_CAP | NVML_POWER_BRAKE))
		add_throttle_reason(news, "power");
	if (reasons & (NVML_HARDWARE_SLOWDOWN | NVML_HARDWARE_THERMAL | NVML_POWER_BRAKE))
		add_throttle_reason(news, "hardware");
}

static void read_errors(struct device *device, struct device_news *news)
{
	struct nvml_event event;
	uint64_t uncorrected = 0;
	const bool has_ecc = answers(news, "ECC errors",
				     CALL(DeviceGetTotalEccErrors, device->handle, NVML_UNCORRECTED,
					  NVML_SINCE_DRIVER_LOAD, &uncorrected));

	for (int i = 0; device->events && i < MOST_EVENTS_AT_ONCE &&
			!CALL(EventSetWait_v2, device->events, &event, 0);
	     i++) {
		device->xid_count++;
		device->xid = event.data;
		device->xid_ns = monotonic_ns();
	}
	news->xid = device->xid;
	news->xid_ns = device->xid_ns;
	news->memory_errors = has_ecc ? uncorrected : 0;
	if (has_ecc || (device->events && !news->is_lost) || device->xid_count)
		news->figures[DEVICE_ERRORS] =
			1 + (int64_t)(news->memory_errors + device->xid_count);
}

static void read_device(void *state, struct device_news *news)
{
	struct device *device = state;
	void *handle = device->handle;
	struct nvml_use use;
	unsigned figure;

	if (!handle)
		return;
	if (answers(news, "use", CALL(DeviceGetUtilizationRates, handle, &use)))
		news->figures[DEVICE_BUSY_PCT] = 1 + (int64_t)use.gpu;
	if (answers(news, "clock", CALL(DeviceGetClockInfo, handle, NVML_SM_CLOCK, &figure)))
		news->figures[DEVICE_CLOCK_MHZ] = 1 + (int64_t)figure;
	if (answers(news, "power", CALL(DeviceGetPowerUsage, handle, &figure)))
		news->figures[DEVICE_POWER_MW] = 1 + (int64_t)figure;
	if (answers(news, "temperature",
		    CALL(DeviceGetTemperature, handle, NVML_GPU_TEMPERATURE, &figure)))
		news->figures[DEVICE_TEMP_C] = 1 + (int64_t)figure;
	read_memory(handle, news);
	read_throttle(handle, news);
	read_errors(device, news);
}

const struct vendor nvidia = {find_devices, open_device, read_device};
