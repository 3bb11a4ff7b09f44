/* Kernels: their names, and every way to launch one. */
#include "agent/hip/hip.h"
#include "agent/timing/kernel_names.h"

#define MAX_LAUNCH_DEVICES 64

/* The start of hipLaunchConfig_t. Like the next two, it is newer than some headers. */
struct launch_config {
	dim3 grid, block;
	size_t shared_bytes;
	hipStream_t stream;
};

/* The start of HIP_LAUNCH_CONFIG. */
struct driver_launch_config {
	dim3 grid, block;
	unsigned shared_bytes;
	hipStream_t stream;
};

/* hipFunctionLaunchParams. */
struct function_launch {
	hipFunction_t function;
	struct driver_launch_config config;
	void **arguments;
};

/* What hipConfigureCall has set for hipLaunchByPtr. The arguments may launch kernels too. */
#define MAX_CONFIGURED 2
static _Thread_local struct launch_config configured[MAX_CONFIGURED];
static _Thread_local unsigned configured_count;

static void register_function(void **module, const void *function, char *device_function,
			      const char *name, unsigned thread_limit, void *thread, void *group,
			      dim3 *block, dim3 *grid, int *warp_size)
{
	__typeof__(&register_function) const real = hook_door(API_HIP)->real;

	kernel_names_add(module, function, name);
	real(module, function, device_function, name, thread_limit, thread, group, block, grid,
	     warp_size);
}

static void unregister_module(void **module)
{
	__typeof__(&unregister_module) const real = hook_door(API_HIP)->real;

	kernel_names_forget(module);
	real(module);
}

HOOK_FUNCTION(&hip_api.hooks, __hipRegisterFunction, register_function);
HOOK_FUNCTION(&hip_api.hooks, __hipUnregisterFatBinary, unregister_module);

static void name_alias(hipFunction_t alias, const void *kernel)
{
	const uint32_t name = kernel_names_find(kernel);

	if (name != NAME_NONE)
		kernel_names_add_copy(UNKNOWN_MODULE, alias, agent_name_text(name));
}

#define GET_KERNEL(symbol, kernel_type, module_type)                                          \
	HOOK(symbol, (__typeof__(kernel_type) *kernel, module_type module, const char *name), \
	     (kernel, module, name), ,                                                        \
	     if (!result && kernel) kernel_names_add_copy(module, *kernel, name))

#define GET_ALIAS(symbol, kernel_type)                                                     \
	HOOK(symbol, (hipFunction_t * function, kernel_type kernel), (function, kernel), , \
	     if (!result && function) name_alias(*function, kernel))

#define UNLOAD(symbol, module_type) \
	HOOK(symbol, (module_type module), (module), kernel_names_forget(module), )

GET_KERNEL(hipModuleGetFunction, hipFunction_t, hipModule_t)
GET_KERNEL(hipLibraryGetKernel, void *, void *)
GET_ALIAS(hipGetFuncBySymbol, const void *)
GET_ALIAS(hipKernelGetFunction, void *)
UNLOAD(hipModuleUnload, hipModule_t)
UNLOAD(hipLibraryUnload, void *)

/*
 * For a handle that predates an attach. The runtime would refuse a launch with no device or a bad
 * stream before it followed the handle, so it is not asked then.
 */
static uint32_t ask_name(const void *handle, hipStream_t stream, bool host_function)
{
	__typeof__(&hipKernelNameRefByPtr) of_host = GPU_FUNCTION(&hip_api, hipKernelNameRefByPtr);
	__typeof__(&hipKernelNameRef) of_module = GPU_FUNCTION(&hip_api, hipKernelNameRef);
	const int saved = gpu_error_save(RUNTIME);
	const char *text = NULL;

	if (handle && of_host && of_module && hip_runtime.driver->device_of(stream) >= 0)
		text = host_function ? of_host(handle, stream) : of_module((hipFunction_t)handle);
	gpu_error_restore(RUNTIME, saved);
	return kernel_names_add_copy(UNKNOWN_MODULE, handle, text);
}

/* HIP loads a host function's code object on first use, which can take a second. */
static void load_code(const void *function)
{
	union {
		hipFuncAttributes known;
		char room_to_grow[512];
	} attributes;

	HIP_INVOKE(hipFuncGetAttributes, &attributes.known, function);
}

static struct gpu_kernel describe(const void *handle, dim3 grid, dim3 block, hipStream_t stream,
				  bool host_function)
{
	const uint32_t name = kernel_names_find(handle);

	return (struct gpu_kernel){
		.handle = handle,
		.name = name != NAME_NONE ? name : ask_name(handle, stream, host_function),
		.stream = stream,
		.grid = {grid.x, grid.y, grid.z},
		.block = {block.x, block.y, block.z},
		.load = host_function && handle ? load_code : NULL,
	};
}

static struct gpu_kernel host_kernel(const void *function, dim3 grid, dim3 block,
				     hipStream_t stream)
{
	return describe(function, grid, block, hip_stream(stream), true);
}

static struct gpu_kernel module_kernel(hipFunction_t function, dim3 grid, dim3 block,
				       hipStream_t stream)
{
	return describe(function, grid, block, hip_stream(stream), false);
}

static struct gpu_kernel configured_kernel(const void *function, const struct launch_config *config)
{
	if (!config)
		return (struct gpu_kernel){.handle = function};
	return host_kernel(function, config->grid, config->block, config->stream);
}

static struct gpu_kernel driver_kernel(hipFunction_t function,
				       const struct driver_launch_config *config)
{
	if (!config)
		return (struct gpu_kernel){.handle = function};
	return module_kernel(function, config->grid, config->block, config->stream);
}

static void push_config(struct launch_config config)
{
	configured[configured_count++ % MAX_CONFIGURED] = config;
}

static const struct launch_config *pop_config(void)
{
	return configured_count ? &configured[--configured_count % MAX_CONFIGURED] : NULL;
}

/* The last group may be partly filled. */
static uint32_t groups(uint32_t items, uint32_t block)
{
	return block ? items / block + (items % block != 0) : 0;
}

#define XYZ(prefix) ((dim3){prefix##x, prefix##y, prefix##z})
#define GROUPS_OF_ITEMS ((dim3){groups(gx, bx), groups(gy, by), groups(gz, bz)})

#define LAUNCH_AS(symbol, shown, parameters, arguments, kernel)         \
	HOOK(symbol, parameters, arguments, struct gpu_work work;       \
	     const struct gpu_kernel launched = (kernel);               \
	     call.name = agent_sited_as(AGENT_NAME(#shown), call.name); \
	     gpu_kernel_begin(RUNTIME, &call, &work, &launched),        \
	     gpu_work_end(RUNTIME, &call, &work, !result))
#define LAUNCH(symbol, ...) LAUNCH_AS(symbol, symbol, __VA_ARGS__)

#define HOST_LAUNCH(symbol, shared_type, stream_of)                                           \
	LAUNCH(symbol,                                                                        \
	       (const void *function, dim3 grid, dim3 block, void **args, shared_type shared, \
		hipStream_t stream),                                                          \
	       (function, grid, block, args, shared, stream),                                 \
	       host_kernel(function, grid, block, stream_of(stream)))

HOST_LAUNCH(hipLaunchKernel, size_t, hip_stream)
HOST_LAUNCH(hipLaunchKernel_spt, size_t, hip_stream_spt)
HOST_LAUNCH(hipLaunchCooperativeKernel, unsigned, hip_stream)
HOST_LAUNCH(hipLaunchCooperativeKernel_spt, unsigned, hip_stream_spt)
LAUNCH(hipExtLaunchKernel,
       (const void *function, dim3 grid, dim3 block, void **args, size_t shared, hipStream_t stream,
	hipEvent_t start, hipEvent_t stop, int flags),
       (function, grid, block, args, shared, stream, start, stop, flags),
       host_kernel(function, grid, block, stream))
LAUNCH(hipLaunchKernelExC, (const struct launch_config *config, const void *function, void **args),
       (config, function, args), configured_kernel(function, config))
LAUNCH(hipDrvLaunchKernelEx,
       (const struct driver_launch_config *config, hipFunction_t function, void **args,
	void **extra),
       (config, function, args, extra), driver_kernel(function, config))

HOOK(hipConfigureCall, (dim3 grid, dim3 block, size_t shared, hipStream_t stream),
     (grid, block, shared, stream), ,
     if (!result) push_config((struct launch_config){grid, block, shared, stream}))
LAUNCH(hipLaunchByPtr, (const void *function), (function),
       configured_kernel(function, pop_config()))

/* `more_parameters` and `more_arguments` list what follows the stream. */
#define MODULE_LAUNCH(symbol, shown, grid, shared_type, more_parameters, more_arguments)       \
	LAUNCH_AS(symbol, shown,                                                               \
		  (hipFunction_t function, unsigned gx, unsigned gy, unsigned gz, unsigned bx, \
		   unsigned by, unsigned bz, shared_type shared, hipStream_t stream,           \
		   GPU_LIST more_parameters),                                                  \
		  (function, gx, gy, gz, bx, by, bz, shared, stream, GPU_LIST more_arguments), \
		  module_kernel(function, grid, XYZ(b), stream))

#define EXT_MODULE_LAUNCH(symbol)                                                               \
	MODULE_LAUNCH(                                                                          \
		symbol, hipExtModuleLaunchKernel, GROUPS_OF_ITEMS, size_t,                      \
		(void **args, void **extra, hipEvent_t start, hipEvent_t stop, uint32_t flags), \
		(args, extra, start, stop, flags))

#define HCC_MODULE_LAUNCH(symbol)                                                     \
	MODULE_LAUNCH(symbol, hipHccModuleLaunchKernel, GROUPS_OF_ITEMS, size_t,      \
		      (void **args, void **extra, hipEvent_t start, hipEvent_t stop), \
		      (args, extra, start, stop))

MODULE_LAUNCH(hipModuleLaunchKernel, hipModuleLaunchKernel, XYZ(g), unsigned,
	      (void **args, void **extra), (args, extra))
MODULE_LAUNCH(hipModuleLaunchCooperativeKernel, hipModuleLaunchCooperativeKernel, XYZ(g), unsigned,
	      (void **args), (args))
/* These two had C++ linkage at first, and later releases export both names. */
EXT_MODULE_LAUNCH(hipExtModuleLaunchKernel)
EXT_MODULE_LAUNCH(
	_Z24hipExtModuleLaunchKernelP18ihipModuleSymbol_tjjjjjjmP12ihipStream_tPPvS4_P11ihipEvent_tS6_j)
HCC_MODULE_LAUNCH(hipHccModuleLaunchKernel)
HCC_MODULE_LAUNCH(
	_Z24hipHccModuleLaunchKernelP18ihipModuleSymbol_tjjjjjjmP12ihipStream_tPPvS4_P11ihipEvent_tS6_)

/* A kernel on each of several devices. They share their call's `corr`. */
struct multi_launch {
	unsigned count;
	struct gpu_work works[MAX_LAUNCH_DEVICES];
};

static struct gpu_kernel listed_host_kernel(const void *list, unsigned index)
{
	const hipLaunchParams *launch = (const hipLaunchParams *)list + index;

	return host_kernel(launch->func, launch->gridDim, launch->blockDim, launch->stream);
}

static struct gpu_kernel listed_module_kernel(const void *list, unsigned index)
{
	const struct function_launch *launch = (const struct function_launch *)list + index;

	return driver_kernel(launch->function, &launch->config);
}

static void begin_multi(struct gpu_call *call, struct multi_launch *multi, const void *list,
			int64_t count, struct gpu_kernel (*listed)(const void *, unsigned))
{
	const int saved = gpu_error_save(RUNTIME);
	int devices = 0;

	/* The runtime refuses a count above that of the devices without reading the list. */
	HIP_INVOKE(hipGetDeviceCount, &devices);
	gpu_error_restore(RUNTIME, saved);
	multi->count = 0;
	while (list && count <= devices && multi->count < count &&
	       multi->count < MAX_LAUNCH_DEVICES) {
		const struct gpu_kernel kernel = listed(list, multi->count);

		gpu_kernel_begin(RUNTIME, call, &multi->works[multi->count++], &kernel);
	}
}

static void end_multi(struct gpu_call *call, struct multi_launch *multi, int64_t count,
		      bool succeeded)
{
	for (unsigned i = 0; i < multi->count; i++)
		gpu_work_end(RUNTIME, call, &multi->works[i], succeeded);
	if (succeeded && call->recorded && count > multi->count)
		agent_count_lost((uint64_t)(count - multi->count));
}

#define MULTI_LAUNCH(symbol, list_type, count_type, listed)                                    \
	HOOK(symbol, (list_type list, count_type count, unsigned flags), (list, count, flags), \
	     struct multi_launch multi;                                                        \
	     begin_multi(&call, &multi, list, count, listed),                                  \
	     end_multi(&call, &multi, count, !result))

MULTI_LAUNCH(hipLaunchCooperativeKernelMultiDevice, hipLaunchParams *, int, listed_host_kernel)
MULTI_LAUNCH(hipExtLaunchMultiKernelMultiDevice, hipLaunchParams *, int, listed_host_kernel)
MULTI_LAUNCH(hipModuleLaunchCooperativeKernelMultiDevice, struct function_launch *, unsigned,
	     listed_module_kernel)

GRAPH_LAUNCH(hipGraphLaunch, (hipGraphExec_t graph, hipStream_t stream), (graph, stream), graph,
	     hip_stream(stream))
GRAPH_LAUNCH(hipGraphLaunch_spt, (hipGraphExec_t graph, hipStream_t stream), (graph, stream), graph,
	     hip_stream_spt(stream))
HOOK(hipGraphExecDestroy, (hipGraphExec_t graph), (graph), gpu_graph_destroyed(RUNTIME, graph), )
