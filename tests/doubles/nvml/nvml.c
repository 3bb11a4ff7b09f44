/*
 * A stand-in for NVML. Each answer is a file in $NVML_DOUBLE/DEVICE/ that holds a number, `error
 * N`, `hang` or `crash`; without the file, it is not supported. A handle is the index plus one.
 */
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "fs/devices/nvml.h"

#define FIRST_BUS 0x10 /* as in the double of the driver */
#define NO_PERMISSION 4
#define TIMEOUT 10

#define DECLARE(name, ...) int nvml##name(__VA_ARGS__);
NVML_FUNCTIONS(DECLARE)
const char *nvmlErrorString(int error);

static long index_of(const void *device)
{
	return (long)(intptr_t)device - 1;
}

static int ask(const void *device, const char *what, bool takes, uint64_t *value)
{
	char path[512], text[32] = "";

	snprintf(path, sizeof(path), "%s/%ld/%s", getenv("NVML_DOUBLE"), index_of(device), what);
	for (;; usleep(20000)) {
		FILE *file = fopen(path, "r");
		const bool is_read = file && fgets(text, sizeof(text), file);

		if (file)
			fclose(file);
		if (!is_read)
			return NVML_NOT_SUPPORTED;
		if (strcmp(text, "hang") != 0)
			break;
	}
	if (!strcmp(text, "crash"))
		raise(SIGKILL);
	if (!strncmp(text, "error ", strlen("error ")))
		return (int)strtol(text + strlen("error "), NULL, 0);
	if (takes)
		unlink(path);
	*value = strtoull(text, NULL, 0);
	return 0;
}

static int ask_unsigned(const void *device, const char *what, unsigned *value)
{
	uint64_t wide = 0;
	const int error = ask(device, what, false, &wide);

	*value = (unsigned)wide;
	return error;
}

const char *nvmlErrorString(int error)
{
	return error == NO_PERMISSION	   ? "Insufficient Permissions"
	       : error == NVML_GPU_IS_LOST ? "GPU is lost"
					   : "Unknown Error";
}

int nvmlInit_v2(void)
{
	return 0;
}

int nvmlDeviceGetCount_v2(unsigned *count)
{
	unsigned present;

	for (*count = 0; !ask_unsigned((void *)(intptr_t)(*count + 1), "present", &present);)
		++*count;
	return 0;
}

int nvmlDeviceGetHandleByIndex_v2(unsigned index, void **device)
{
	*device = (void *)(intptr_t)(index + 1);
	return 0;
}

int nvmlDeviceGetName(void *device, char *text, unsigned size)
{
	(void)device;
	snprintf(text, size, "NVIDIA Double");
	return 0;
}

int nvmlDeviceGetUUID(void *device, char *text, unsigned size)
{
	snprintf(text, size, "GPU-%ld", index_of(device));
	return 0;
}

int nvmlDeviceGetPciInfo_v3(void *device, struct nvml_pci *pci)
{
	*pci = (struct nvml_pci){.bus = FIRST_BUS + (unsigned)index_of(device)};
	return 0;
}

int nvmlDeviceGetUtilizationRates(void *device, struct nvml_use *use)
{
	return ask_unsigned(device, "busy", &use->gpu);
}

int nvmlDeviceGetMemoryInfo_v2(void *device, struct nvml_memory_v2 *memory)
{
	return memory->version == NVML_MEMORY_V2 ? ask(device, "memory", false, &memory->used) : 2;
}

int nvmlDeviceGetClockInfo(void *device, int clock, unsigned *mhz)
{
	return ask_unsigned(device, clock == NVML_SM_CLOCK ? "clock" : "other", mhz);
}

int nvmlDeviceGetPowerUsage(void *device, unsigned *milliwatts)
{
	return ask_unsigned(device, "power", milliwatts);
}

int nvmlDeviceGetTemperature(void *device, int sensor, unsigned *celsius)
{
	return ask_unsigned(device, sensor == NVML_GPU_TEMPERATURE ? "temperature" : "other",
			    celsius);
}

int nvmlDeviceGetCurrentClocksEventReasons(void *device, uint64_t *reasons)
{
	return ask(device, "reasons", false, reasons);
}

int nvmlDeviceGetTotalEccErrors(void *device, int kind, int since, uint64_t *count)
{
	return ask(device,
		   kind == NVML_UNCORRECTED && since == NVML_SINCE_DRIVER_LOAD ? "ecc" : "other",
		   false, count);
}

/* A set is a place for the one device that it is for. */
static void *sets[64];
static _Atomic size_t set_count;

int nvmlEventSetCreate(void **set)
{
	*set = &sets[set_count++];
	return 0;
}

int nvmlDeviceRegisterEvents(void *device, uint64_t types, void *set)
{
	*(void **)set = device;
	return types == NVML_XID_EVENT ? 0 : NVML_NOT_SUPPORTED;
}

int nvmlEventSetWait_v2(void *set, struct nvml_event *event, unsigned timeout_ms)
{
	(void)timeout_ms;
	*event = (struct nvml_event){*(void **)set, .type = NVML_XID_EVENT};
	return ask(event->device, "xid", true, &event->data) ? TIMEOUT : 0;
}
