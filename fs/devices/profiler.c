#include "fs/devices/profiler.h"

#include <dlfcn.h>
#include <errno.h>
#include <stdio.h>

#include "lib/abi/paths.h"
#include "lib/abi/pci.h"
#include "lib/base/memory.h"

struct cupti cupti;

int profiler_check(CUptiResult result, const char *what, struct failure *why)
{
	const char *text = NULL;

	if (result == CUPTI_SUCCESS)
		return 0;
	if (result == CUPTI_ERROR_INSUFFICIENT_PRIVILEGES)
		return FAIL(why, EPERM,
			    "the driver reserves the GPU's counters for root; its option "
			    "NVreg_RestrictProfilingToAdminUsers=0 opens them");
	cupti.GetResultString(result, &text);
	return FAIL(why, EINVAL, "CUPTI cannot %s: %s", what, text ?: "an unknown error");
}

static int find_device(struct profiler *profiler, uint64_t address, struct failure *why)
{
	/* The address says which device is meant, and the daemon's own choice must not hide it. */
	unsetenv("CUDA_VISIBLE_DEVICES");

	void *driver = dlopen("libcuda.so.1", RTLD_LAZY);

	if (!driver)
		return FAIL(why, EINVAL, "it needs an NVIDIA GPU, and there is no driver: %s",
			    dlerror());

	__typeof__(cuInit) *init = dlsym(driver, "cuInit");
	__typeof__(cuDeviceGetByPCIBusId) *find = dlsym(driver, "cuDeviceGetByPCIBusId");
	CUdevice device = 0;
	CUresult result = init && find ? init(0) : CUDA_ERROR_NOT_SUPPORTED;

	if (!result && address)
		result = find(&device, pci_text(address).text);
	profiler->device = (size_t)device;
	return result ? FAIL(why, EINVAL, "NVIDIA's driver gives no such GPU (CUDA error %d)",
			     result)
		      : 0;
}

static int load_cupti(const char *path, struct failure *why)
{
	void *library = dlopen(path, RTLD_LAZY);
	bool is_complete = true;

	if (!library)
		return -ENOENT;
#define RESOLVE(name) is_complete &= (cupti.name = dlsym(library, "cupti" #name)) != NULL;
	PROFILER_FUNCTIONS(RESOLVE)
	if (!is_complete)
		return FAIL(why, EINVAL, "%s is older than CUDA 12.6, and cannot sample counters",
			    path);
	return profiler_check(cupti.ProfilerInitialize(&PARAMETERS(Profiler_Initialize, )),
			      "profile with this driver and device", why);
}

/* A copy that is newer than the driver fails, and then another may do. */
static int find_cupti(struct failure *why)
{
	static const char *const folders[] = {"", CUPTI_HOME "/lib64/", CUPTI_HOME "/lib/",
					      "/usr/local/cuda/lib64/",
					      "/usr/local/cuda/extras/CUPTI/lib64/"};
	const char *named = environment_value("GPUTRACE_CUPTI");
	int error = FAIL(why, ENOENT,
			 "no CUPTI is found: start the daemon with GPUTRACE_CUPTI set to "
			 "a libcupti.so of CUDA 12.6 or later");

	if (named)
		return load_cupti(named, why);
	for (size_t i = 0; i < 2 * COUNT_OF(folders) && error && error != -EPERM; i++) {
		SCOPED char *path = must_format("%slibcupti.so.%zu", folders[i / 2], 13 - i % 2);

		error = load_cupti(path, why);
	}
	return error;
}

/* It cannot be had while another sampler is at work, and only new chips need it. */
static int ask_availability(struct profiler *profiler, struct failure *why)
{
	__auto_type ask =
		PARAMETERS(PmSampling_GetCounterAvailability, .deviceIndex = profiler->device);
	CUptiResult result = cupti.PmSamplingGetCounterAvailability(&ask);

	if (!result) {
		ask.pCounterAvailabilityImage =
			must_calloc(ask.counterAvailabilityImageSize + 1, 1);
		result = cupti.PmSamplingGetCounterAvailability(&ask);
	}
	if (!result && ask.counterAvailabilityImageSize)
		profiler->availability = ask.pCounterAvailabilityImage;
	else
		free(ask.pCounterAvailabilityImage);
	return result == CUPTI_ERROR_INSUFFICIENT_PRIVILEGES ? profiler_check(result, "", why) : 0;
}

int profiler_open(struct profiler *profiler, uint64_t address, struct failure *why)
{
	*profiler = (struct profiler){0};

	int error = find_device(profiler, address, why) ?: find_cupti(why);
	__auto_type chip = PARAMETERS(Device_GetChipName, .deviceIndex = profiler->device);

	error = error ?: profiler_check(cupti.DeviceGetChipName(&chip), "name the chip", why);
	profiler->chip = chip.pChipName;
	return error ?: ask_availability(profiler, why);
}

static int begin_choice(struct profiler *profiler, struct failure *why)
{
	__auto_type host = PARAMETERS(
		Profiler_Host_Initialize, .profilerType = CUPTI_PROFILER_TYPE_PM_SAMPLING,
		.pChipName = profiler->chip, .pCounterAvailabilityImage = profiler->availability);

	if (profiler->host)
		cupti.ProfilerHostDeinitialize(
			&PARAMETERS(Profiler_Host_Deinitialize, .pHostObject = profiler->host));

	const CUptiResult result = cupti.ProfilerHostInitialize(&host);

	profiler->host = result ? NULL : host.pHostObject;
	return profiler_check(result, "sample this chip", why);
}

static int make_config(struct profiler *profiler, struct failure *why)
{
	__auto_type size =
		PARAMETERS(Profiler_Host_GetConfigImageSize, .pHostObject = profiler->host);
	CUptiResult result = cupti.ProfilerHostGetConfigImageSize(&size);

	profiler->config_size = size.configImageSize;
	profiler->config = must_realloc(profiler->config, size.configImageSize + 1, 1);

	__auto_type passes =
		PARAMETERS(Profiler_Host_GetNumOfPasses, .configImageSize = profiler->config_size,
			   .pConfigImage = profiler->config);

	result = result
			 ?: cupti.ProfilerHostGetConfigImage(&PARAMETERS(
				    Profiler_Host_GetConfigImage, .pHostObject = profiler->host,
				    .configImageSize = profiler->config_size,
				    .pConfigImage = profiler->config))
			 ?: cupti.ProfilerHostGetNumOfPasses(&passes);
	if (!result && passes.numOfPasses > 1)
		return FAIL(why, EINVAL,
			    "the %s would have to run each kernel %zu times for these counters: "
			    "choose fewer",
			    profiler->chip, passes.numOfPasses);
	return profiler_check(result, "combine these counters", why);
}

static CUptiResult add_metrics(struct profiler *profiler, size_t first, size_t count)
{
	return cupti.ProfilerHostConfigAddMetrics(
		&PARAMETERS(Profiler_Host_ConfigAddMetrics, .pHostObject = profiler->host,
			    .ppMetricNames = &profiler->metrics[first], .numMetrics = count));
}

int profiler_choose(struct profiler *profiler, const struct count_request *request,
		    struct failure *why)
{
	int error = begin_choice(profiler, why);

	profiler->metric_count = request->count;
	for (size_t i = 0; i < request->count; i++) {
		const struct gpu_counter *known = gpu_counter_named(request->names[i]);

		profiler->metrics[i] = known ? known->metric : request->names[i];
	}
	if (error)
		return error;

	/* All at once, since each call begins a new pass. */
	const CUptiResult result = add_metrics(profiler, 0, request->count);

	for (size_t i = 0; result && !error && i < request->count; i++)
		if (!(error = begin_choice(profiler, why)) && add_metrics(profiler, i, 1))
			return FAIL(why, EINVAL, "the %s cannot sample %s", profiler->chip,
				    request->names[i]);
	return error ?: profiler_check(result, "combine these counters", why) ?: make_config(profiler, why);
}
