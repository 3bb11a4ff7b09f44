/* The health of AMD's GPUs, from the files of the amdgpu driver. */
#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <stdio.h>
#include <string.h>

#include "fs/devices/vendor.h"
#include "lib/abi/pci.h"
#include "lib/base/io.h"
#include "lib/base/memory.h"

#define CARDS "/sys/class/drm"
#define AMD_VENDOR 0x1002

/* Where gpu_metrics has them, in the kernel's struct gpu_metrics_v1_3 and those after v1_6. */
#define V1_3_THROTTLERS 112
#define V1_6_RESIDENCIES 36
#define V1_7_RESIDENCIES 44
#define POWER_THROTTLERS UINT64_C(0xffffffff) /* and those of current */
#define THERMAL_THROTTLERS (UINT64_C(0xffffff) << 32)
static const char *const residency_reasons[] = {"hardware", "power", "thermal", "thermal",
						"thermal"};

struct device {
	char *folder, *sensors; /* the second may be NULL */
	uint32_t residencies[COUNT_OF(residency_reasons)];
	bool has_residencies;
};

static struct device *devices;

/* The file's text, or NULL. That it is absent is no trouble: models differ in what they have. */
static char *read_text(const char *folder, const char *file, struct buffer *text,
		       struct device_news *news)
{
	SCOPED char *path = must_format("%s/%s", folder ?: "", file);
	const int error = folder ? -read_file(AT_FDCWD, path, 64 * KIB, text) : ENOENT;

	if (error && error != ENOENT && error != EOPNOTSUPP && error != EINVAL && !*news->trouble)
		snprintf(news->trouble, sizeof(news->trouble), "amdgpu gives no %s: %s", file,
			 strerror(error));
	return error ? NULL : buffer_text(text);
}

/* As a figure of a `device` event. */
static int64_t read_figure(const char *folder, const char *file, int64_t divisor,
			   struct device_news *news)
{
	SCOPED_BUFFER text = {0};
	char *digits = read_text(folder, file, &text, news), *end = digits;
	const int64_t value = digits ? strtoll(digits, &end, 0) : 0;

	return end != digits && value >= 0 && value < INT64_MAX ? 1 + value / divisor : 0;
}

static void read_line(const char *folder, const char *file, char *line, size_t size,
		      struct device_news *news)
{
	SCOPED_BUFFER text = {0};
	const char *content = read_text(folder, file, &text, news);

	if (content && *content > ' ')
		snprintf(line, size, "%.*s", (int)strcspn(content, "\n"), content);
}

static int by_address(const void *left, const void *right)
{
	return strcmp(basename(((const struct device *)left)->folder),
		      basename(((const struct device *)right)->folder));
}

static unsigned find_devices(struct failure *why)
{
	struct device_news unheard = {0};
	size_t count = 0;
	glob_t cards = {0};

	glob(CARDS "/card*/device", 0, NULL, &cards);
	for (size_t i = 0; i < cards.gl_pathc; i++) {
		char *folder = realpath(cards.gl_pathv[i], NULL);

		if (read_figure(folder, "vendor", 1, &unheard) == 1 + AMD_VENDOR)
			ARRAY_PUSH(devices, count)->folder = folder;
		else
			free(folder);
	}
	globfree(&cards);
	ARRAY_SORT(devices, count, by_address);
	failure_set(why, "amdgpu: no device in " CARDS);
	return (unsigned)count;
}

static void *open_device(unsigned index, struct device_news *news)
{
	struct device *device = &devices[index];
	SCOPED char *pattern = must_format("%s/hwmon/hwmon*", device->folder);
	glob_t sensors = {0};

	if (!glob(pattern, 0, NULL, &sensors))
		device->sensors = must_strdup(*sensors.gl_pathv);
	globfree(&sensors);
	news->address = pci_address_of(basename(device->folder));
	snprintf(news->name, sizeof(news->name), "AMD GPU");
	read_line(device->folder, "product_name", news->name, sizeof(news->name), news);
	read_line(device->folder, "unique_id", news->uuid, sizeof(news->uuid), news);
	return device;
}

/* Each counts the time for which one limit has held the clock down. */
static void read_residencies(struct device *device, const char *bytes, struct device_news *news)
{
	uint32_t now[COUNT_OF(residency_reasons)];

	memcpy(now, bytes, sizeof(now));
	if (device->has_residencies)
		add_throttle_reason(news, NOT_THROTTLED);
	for (size_t i = COUNT_OF(now); device->has_residencies && i--;)
		if (now[i] != device->residencies[i])
			add_throttle_reason(news, residency_reasons[i]);
	memcpy(device->residencies, now, sizeof(now));
	device->has_residencies = true;
}

/* Other versions have bits that differ from model to model, or another layout. */
static void read_throttle(struct device *device, struct device_news *news)
{
	SCOPED_BUFFER table = {0};
	uint64_t throttlers;

	if (!read_text(device->folder, "gpu_metrics", &table, news) ||
	    table.size < V1_3_THROTTLERS + sizeof(throttlers) || table.data[2] != 1)
		return;

	const char revision = table.data[3];

	memcpy(&throttlers, table.data + V1_3_THROTTLERS, sizeof(throttlers));
	if (revision >= 6 && revision <= 8)
		read_residencies(device,
				 table.data + (revision == 6 ? V1_6_RESIDENCIES : V1_7_RESIDENCIES),
				 news);
	if (revision != 3 || throttlers == UINT64_MAX)
		return;
	add_throttle_reason(news, NOT_THROTTLED);
	if (throttlers & THERMAL_THROTTLERS)
		add_throttle_reason(news, "thermal");
	if (throttlers & POWER_THROTTLERS)
		add_throttle_reason(news, "power");
}

static void read_errors(const struct device *device, struct device_news *news)
{
	SCOPED_BUFFER text = {0};
	const char *counts = read_text(device->folder, "ras/umc_err_count", &text, news);
	const char *uncorrected = counts ? strstr(counts, "ue:") : NULL;

	if (!uncorrected)
		return;
	news->memory_errors = strtoul(uncorrected + strlen("ue:"), NULL, 10) % INT32_MAX;
	news->figures[DEVICE_ERRORS] = 1 + (int64_t)news->memory_errors;
}

static void read_device(void *state, struct device_news *news)
{
	struct device *device = state;
	int64_t *figures = news->figures;
	SCOPED_BUFFER text = {0};
	const char *power_state = read_text(device->folder, "power/runtime_status", &text, news);

	/* Reading any of the rest would wake it. */
	if (power_state && !strcmp(power_state, "suspended\n")) {
		snprintf(news->trouble, sizeof(news->trouble), "it is asleep");
		return;
	}
	figures[DEVICE_BUSY_PCT] = read_figure(device->folder, "gpu_busy_percent", 1, news);
	figures[DEVICE_MEMORY_BYTES] = read_figure(device->folder, "mem_info_vram_used", 1, news);
	figures[DEVICE_CLOCK_MHZ] = read_figure(device->sensors, "freq1_input", 1000000, news);
	figures[DEVICE_POWER_MW] =
		read_figure(device->sensors, "power1_average", 1000, news)
			?: read_figure(device->sensors, "power1_input", 1000, news);
	/* The edge of the chip, or where that has no sensor, its hottest spot. */
	figures[DEVICE_TEMP_C] = read_figure(device->sensors, "temp1_input", 1000, news)
					 ?: read_figure(device->sensors, "temp2_input", 1000, news);
	read_throttle(device, news);
	read_errors(device, news);
}

const struct vendor amd = {find_devices, open_device, read_device};
