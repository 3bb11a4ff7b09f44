#include "lib/counters/gpu.h"

#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#include "lib/abi/clock.h"
#include "lib/base/memory.h"

#define GPU_PERIOD_NS NS_PER_MS
#define PROCESSOR_PERIOD_NS (100 * NS_PER_MS)
#define PROCESSOR_PERIOD_MIN_NS NS_PER_MS

const struct gpu_counter gpu_counters[] = {
	{"sm-active", "sm__cycles_active.avg.pct_of_peak_sustained_elapsed",
	 "percent of the time in which an SM has a warp"},
	{"tensor-active",
	 "sm__pipe_tensor_cycles_active_realtime.avg.pct_of_peak_sustained_elapsed",
	 "percent of the time in which the tensor cores work"},
	{"occupancy", "sm__warps_active_realtime.avg.pct_of_peak_sustained_elapsed",
	 "resident warps, in percent of the most that fit"},
	{"dram-bandwidth", "dram__bytes.sum.per_second",
	 "bytes a second to and from the device's memory"},
	{"dram-read-bytes", "dram__bytes_read.sum", "bytes read from the device's memory"},
	{"dram-write-bytes", "dram__bytes_write.sum", "bytes written to the device's memory"},
};
const size_t gpu_counter_count = COUNT_OF(gpu_counters);

const struct gpu_counter *gpu_counter_named(const char *name)
{
	for (size_t i = 0; i < gpu_counter_count; i++)
		if (!strcasecmp(name, gpu_counters[i].name))
			return &gpu_counters[i];
	return NULL;
}

/* A short name, or one with the form of a CUPTI metric's. */
static bool is_gpu_counter(const char *name)
{
	return gpu_counter_named(name) || strstr(name, "__");
}

struct count_request count_request_for(const struct count_request *request, bool gpus)
{
	struct count_request part = {.period_ns =
					     gpus ? request->period_ns ?: GPU_PERIOD_NS
						  : MAX(request->period_ns ?: PROCESSOR_PERIOD_NS,
							PROCESSOR_PERIOD_MIN_NS)};

	for (size_t i = 0; i < request->count; i++) {
		const struct gpu_counter *known = gpu_counter_named(request->names[i]);

		if (is_gpu_counter(request->names[i]) == gpus)
			snprintf(part.names[part.count++], COUNTER_NAME_BYTES, "%s",
				 known ? known->name : request->names[i]);
	}
	return part;
}
