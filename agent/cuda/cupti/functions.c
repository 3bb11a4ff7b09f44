/* Functions are told apart by name, so a CUPTI newer than our headers needs nothing new. */
#include "agent/cuda/cupti/functions.h"

#include <fnmatch.h>
#include <stdio.h>
#include <string.h>

#include "agent/core/base/names.h"
#include "agent/cuda/cupti/subscription.h"
#include "lib/abi/count_of.h"

#define NAME_BYTES 96

static void set_launch(struct gputrace_launch *launch, const void *kernel, const void *stream,
		       dim3 grid, dim3 block)
{
	*launch = (struct gputrace_launch){.api = "cuda",
					   .kernel = kernel,
					   .queue = stream,
					   .grid = {grid.x, grid.y, grid.z},
					   .block = {block.x, block.y, block.z}};
}

/* A cooperative launch has the same parameters, here and in the driver. */
static void describe_runtime(const void *parameters, struct gputrace_launch *launch)
{
	const cudaLaunchKernel_v7000_params *call = parameters;

	set_launch(launch, call->func, call->stream, call->gridDim, call->blockDim);
}

static void describe_runtime_ex(const void *parameters, struct gputrace_launch *launch)
{
	const cudaLaunchKernelExC_v11060_params *call = parameters;
	const cudaLaunchConfig_t *config = call->config;

	if (config)
		set_launch(launch, call->func, config->stream, config->gridDim, config->blockDim);
}

static void describe_driver(const void *parameters, struct gputrace_launch *launch)
{
	const cuLaunchKernel_params *call = parameters;

	set_launch(launch, call->f, call->hStream,
		   (dim3){call->gridDimX, call->gridDimY, call->gridDimZ},
		   (dim3){call->blockDimX, call->blockDimY, call->blockDimZ});
}

static void describe_driver_ex(const void *parameters, struct gputrace_launch *launch)
{
	const cuLaunchKernelEx_params *call = parameters;
	const CUlaunchConfig *config = call->config;

	if (config)
		set_launch(launch, call->f, config->hStream,
			   (dim3){config->gridDimX, config->gridDimY, config->gridDimZ},
			   (dim3){config->blockDimX, config->blockDimY, config->blockDimZ});
}

#define SUBMIT (CUDA_CALL | CUDA_SUBMITS)
#define LAUNCH (SUBMIT | CUDA_LAUNCHES)
#define BLOCK (CUDA_CALL | CUDA_BLOCKS)

/* The first pattern that matches counts. */
static const struct {
	const char *pattern;
	unsigned traits;
	void (*describe)(const void *parameters, struct gputrace_launch *launch);
} kinds[] = {
	{"cudaLaunchKernel", LAUNCH, describe_runtime},
	{"cudaLaunchCooperativeKernel", LAUNCH, describe_runtime},
	{"cudaLaunchKernelExC", LAUNCH, describe_runtime_ex},
	{"cuLaunchKernel", LAUNCH, describe_driver},
	{"cuLaunchCooperativeKernel", LAUNCH, describe_driver},
	{"cuLaunchKernelEx", LAUNCH, describe_driver_ex},
	/* Its parameters are not published; the driver call inside it describes the launch. */
	{"__cudaLaunchKernel", LAUNCH, NULL},
	{"cu*LaunchCooperativeKernelMultiDevice", SUBMIT, NULL},
	{"cu*GraphLaunch", SUBMIT | CUDA_LAUNCHES_GRAPH, NULL},
	{"cu*Graph*Node*", CUDA_CALL, NULL},
	/* Even an asynchronous copy waits for the device, if the host's memory is not pinned. */
	{"cu*Memcpy*", SUBMIT | CUDA_BLOCKS, NULL},
	{"cu*Memset*", SUBMIT, NULL},
	{"cu*StreamSynchronize", BLOCK | CUDA_AWAITS_STREAM, NULL},
	{"cu*EventSynchronize", BLOCK, NULL},
	{"cu*Synchronize", BLOCK | CUDA_AWAITS_DEVICE, NULL},
	{"cu*FreeAsync", CUDA_CALL, NULL},
	{"cu*Free*", BLOCK, NULL},
	{"cu*HostUnregister", BLOCK, NULL},
	{"cuModuleUnload", BLOCK, NULL},
	{"cu*StreamQuery", CUDA_CALL | CUDA_POLLS, NULL},
	{"cu*EventQuery", CUDA_CALL | CUDA_POLLS, NULL},
	{"cu*StreamBeginCapture*", CUDA_CALL | CUDA_BEGINS_CAPTURE, NULL},
	{"cu*StreamEndCapture", CUDA_CALL | CUDA_ENDS_CAPTURE, NULL},
	{"cudaDeviceReset", BLOCK | CUDA_DESTROYS_CONTEXT, NULL},
	{"cudaThreadExit", BLOCK | CUDA_DESTROYS_CONTEXT, NULL},
	{"cu*CtxDestroy", BLOCK | CUDA_DESTROYS_CONTEXT, NULL},
	{"cuDevicePrimaryCtxRelease", BLOCK | CUDA_DESTROYS_CONTEXT, NULL},
	{"cuDevicePrimaryCtxReset", BLOCK | CUDA_DESTROYS_CONTEXT, NULL},
	/* Frameworks make these by the million, and a report costs more than the call. */
	{"cuda[GS]etDevice", 0, NULL},
	{"cuda*LastError", 0, NULL},
	{"cuCtx*Current", 0, NULL},
	{"cuCtxGetDevice", 0, NULL},
	{"cuDevicePrimaryCtxGetState", 0, NULL},
	{"cuKernelGetAttribute", 0, NULL},
	{"cuGetProcAddress", 0, NULL},
	/* What these return is not an error code. */
	{"cudaGetError[NS]*", 0, NULL},
	{"cudaCreateChannelDesc", 0, NULL},
	{"cu*", CUDA_CALL, NULL},
};

static const CUpti_CallbackDomain domains[] = {CUPTI_CB_DOMAIN_DRIVER_API,
					       CUPTI_CB_DOMAIN_RUNTIME_API};
static struct cuda_function functions[2][SUBSCRIPTION_IDS];
static unsigned reported_traits;

/* cudaMemcpy_ptds_v7000 and cuMemcpy_v2 are cudaMemcpy and cuMemcpy to a program. */
static void plain_name(const char *symbol, char name[static NAME_BYTES])
{
	const size_t lead = strspn(symbol, "_");

	snprintf(name, NAME_BYTES, "%.*s", (int)(lead + strcspn(symbol + lead, "_")), symbol);
}

static void classify(struct cuda_function *function, const char *symbol)
{
	char name[NAME_BYTES];

	plain_name(symbol, name);
	for (size_t i = 0; i < COUNT_OF(kinds); i++) {
		if (fnmatch(kinds[i].pattern, name, 0) == 0) {
			function->traits = kinds[i].traits;
			function->describe = kinds[i].describe;
			return;
		}
	}
}

void cuda_functions_learn(void)
{
	reported_traits = 0;
	for (size_t domain = 0; domain < 2; domain++) {
		for (CUpti_CallbackId id = 1; id < SUBSCRIPTION_IDS; id++) {
			const char *symbol = NULL;

			if (cupti.GetCallbackName(domains[domain], id, &symbol) || !symbol)
				continue;
			classify(&functions[domain][id], symbol);
		}
	}
}

struct cuda_function *cuda_function_of(CUpti_CallbackDomain domain, CUpti_CallbackId id)
{
	if ((domain != domains[0] && domain != domains[1]) || id >= SUBSCRIPTION_IDS)
		return NULL;
	struct cuda_function *function = &functions[domain == domains[1]][id];

	return function->traits ? function : NULL;
}

uint32_t cuda_function_name(struct cuda_function *function, const char *symbol)
{
	char name[NAME_BYTES] = "";

	if (!atomic_load_explicit(&function->name, memory_order_relaxed))
		plain_name(symbol, name);
	return agent_name_once(&function->name, name);
}

/* One by one, not by domain: a call that stays wanted must not miss its exit meanwhile. */
void cuda_functions_report(unsigned traits)
{
	if (traits == reported_traits)
		return;
	reported_traits = traits;
	for (size_t domain = 0; domain < 2; domain++) {
		for (CUpti_CallbackId id = 1; id < SUBSCRIPTION_IDS; id++) {
			const bool wanted = functions[domain][id].traits & traits;

			if (wanted == subscription_wants(SUBSCRIBER_AGENT, domains[domain], id))
				continue;
			const CUptiResult result =
				subscription_enable(SUBSCRIBER_AGENT, wanted, domains[domain], id);

			/* It names some functions that it no longer reports. */
			if (result != CUPTI_ERROR_INVALID_PARAMETER)
				cupti_check(result, "report calls");
		}
	}
}
