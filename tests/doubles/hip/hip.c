/*
 * A stand-in for libamdhip64. It behaves as ROCm 5, or as the release that DOUBLE_HIP_VERSION
 * names. The two differ in how memory types are numbered, and in whether a call that succeeds
 * clears the last error.
 */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

#include "tests/doubles/device/device.h"
#include "tests/doubles/hip/undeclared.h"

#define ROCM6 60000000
#define ROCM7 70000000
#define MODULE_FUNCTIONS 4

struct configuration {
	dim3 grid, block;
	size_t shared;
	hipStream_t stream;
};

static _Thread_local hipError_t last_error;
static _Thread_local struct configuration configured;

static int version(void)
{
	const char *text = getenv("DOUBLE_HIP_VERSION");

	return text ? (int)strtol(text, NULL, 10) : HIP_VERSION;
}

static hipError_t returns(hipError_t error)
{
	if (version() < ROCM7 || (error && error != hipErrorNotReady))
		last_error = error;
	return error;
}

static hipError_t ends(enum outcome outcome)
{
	static const hipError_t errors[OUTCOME_COUNT] = {
		[NOT_READY] = hipErrorNotReady,
		[BAD_HANDLE] = hipErrorInvalidHandle,
		[FAULTED] = hipErrorLaunchFailure,
		[EXHAUSTED] = hipErrorOutOfMemory,
	};

	return returns(errors[outcome]);
}

static struct queue *queue_of(hipStream_t stream)
{
	static _Thread_local struct queue *own[DEVICE_COUNT];

	if (stream != hipStreamPerThread)
		return queue_find(stream);
	if (!own[current_device])
		own[current_device] = queue_create();
	return own[current_device];
}

hipError_t hipPeekAtLastError(void)
{
	return last_error;
}

hipError_t hipGetLastError(void)
{
	const hipError_t error = last_error;

	last_error = hipSuccess;
	return error;
}

hipError_t hipRuntimeGetVersion(int *runtimeVersion)
{
	*runtimeVersion = version();
	return ends(DONE);
}

hipError_t hipGetProcAddress(const char *name, void **function, int release, uint64_t flags,
			     void *status)
{
	Dl_info self;

	dladdr((void *)version, &self);
	/* Like the real one's, the address is its own whoever else defines the name. */
	*function = dlvsym(dlopen(self.dli_fname, RTLD_LAZY | RTLD_NOLOAD), name, "hip_4.2");
	return returns(*function ? hipSuccess : hipErrorNotFound);
}

hipError_t hipGetDeviceCount(int *count)
{
	*count = DEVICE_COUNT;
	return ends(DONE);
}

hipError_t hipGetDevice(int *deviceId)
{
	*deviceId = current_device;
	return ends(DONE);
}

hipError_t hipDeviceGetPCIBusId(char *pciBusId, int len, int device)
{
	snprintf(pciBusId, (size_t)len, "0000:%02x:00.0", 0x10 + device);
	return ends(DONE);
}

hipError_t hipSetDevice(int deviceId)
{
	if (deviceId < 0 || deviceId >= DEVICE_COUNT)
		return returns(hipErrorInvalidDevice);
	current_device = deviceId;
	return ends(DONE);
}

hipError_t hipDeviceSynchronize(void)
{
	return ends(device_wait());
}

hipError_t hipDeviceReset(void)
{
	device_reset();
	return ends(DONE);
}

hipError_t hipStreamCreate(hipStream_t *stream)
{
	*stream = (hipStream_t)queue_create();
	return ends(DONE);
}

hipError_t hipStreamDestroy(hipStream_t stream)
{
	return ends(queue_destroy(stream ? queue_find(stream) : NULL));
}

int hipGetStreamDeviceId(hipStream_t stream)
{
	return queue_device(queue_of(stream));
}

hipError_t hipStreamQuery(hipStream_t stream)
{
	return ends(queue_query(queue_of(stream)));
}

hipError_t hipStreamSynchronize(hipStream_t stream)
{
	return ends(queue_wait(queue_of(stream)));
}

hipError_t hipEventCreateWithFlags(hipEvent_t *event, unsigned flags)
{
	const unsigned known = hipEventBlockingSync | hipEventDisableTiming | hipEventInterprocess |
			       hipEventReleaseToDevice | hipEventReleaseToSystem;

	if (version() < ROCM6 && flags & ~known)
		return returns(hipErrorInvalidValue);
	return ends(marker_create((struct marker **)event));
}

/* Runtimes call their own exports, which a preloaded library intercepts. */
hipError_t hipEventCreate(hipEvent_t *event)
{
	return hipEventCreateWithFlags(event, hipEventDefault);
}

hipError_t hipEventRecord(hipEvent_t event, hipStream_t stream)
{
	return ends(marker_place((struct marker *)event, queue_of(stream)));
}

hipError_t hipEventSynchronize(hipEvent_t event)
{
	return ends(marker_wait((struct marker *)event));
}

hipError_t hipEventElapsedTime(float *ms, hipEvent_t start, hipEvent_t stop)
{
	return ends(marker_distance((struct marker *)start, (struct marker *)stop, 1e6, ms));
}

hipError_t hipStreamBeginCapture(hipStream_t stream, hipStreamCaptureMode mode)
{
	return ends(capture_begin(queue_of(stream)));
}

hipError_t hipStreamIsCapturing(hipStream_t stream, hipStreamCaptureStatus *pCaptureStatus)
{
	*pCaptureStatus = capture_is_on(queue_of(stream)) ? hipStreamCaptureStatusActive
							  : hipStreamCaptureStatusNone;
	return ends(queue_of(stream) ? DONE : BAD_HANDLE);
}

hipError_t hipStreamEndCapture(hipStream_t stream, hipGraph_t *pGraph)
{
	*pGraph = (hipGraph_t)capture_end(queue_of(stream));
	return ends(*pGraph ? DONE : BAD_HANDLE);
}

hipError_t hipGraphGetNodes(hipGraph_t graph, hipGraphNode_t *nodes, size_t *numNodes)
{
	*numNodes = graph_size((struct graph *)graph);
	return ends(DONE);
}

hipError_t hipGraphInstantiateWithFlags(hipGraphExec_t *pGraphExec, hipGraph_t graph,
					unsigned long long flags)
{
	*pGraphExec = (hipGraphExec_t)graph;
	return ends(DONE);
}

hipError_t hipGraphLaunch(hipGraphExec_t graphExec, hipStream_t stream)
{
	return ends(graph_launch((struct graph *)graphExec, queue_of(stream)));
}

void **__hipRegisterFatBinary(const void *image)
{
	return (void **)image;
}

void __hipRegisterFunction(void **module, const void *function, char *device_function,
			   const char *name, unsigned thread_limit, void *thread, void *group,
			   dim3 *block, dim3 *grid, int *warp_size)
{
	kernel_register((struct device_image *)module, function, name);
}

void __hipUnregisterFatBinary(void **module)
{
	kernel_unload_image((struct device_image *)module);
}

/* As an allocator may, it gives a new module's functions the handles of an unloaded one's. */
static char function_handles[MODULE_FUNCTIONS];

hipError_t hipModuleLoadData(hipModule_t *module, const void *image)
{
	*module = (hipModule_t)image;
	return ends(DONE);
}

hipError_t hipModuleGetFunction(hipFunction_t *function, hipModule_t module, const char *kname)
{
	for (char *handle = function_handles; handle < function_handles + MODULE_FUNCTIONS;
	     handle++) {
		if (!kernel_name(handle)) {
			kernel_register((struct device_image *)module, handle, kname);
			*function = (hipFunction_t)handle;
			return ends(DONE);
		}
	}
	return ends(EXHAUSTED);
}

hipError_t hipModuleUnload(hipModule_t module)
{
	kernel_unload_image((struct device_image *)module);
	return ends(DONE);
}

const char *hipKernelNameRef(const hipFunction_t f)
{
	return kernel_name(f);
}

const char *hipKernelNameRefByPtr(const void *hostFunction, hipStream_t stream)
{
	return kernel_name(hostFunction);
}

static hipError_t launch(const void *function, unsigned items, void **args, hipStream_t stream)
{
	if (!kernel_name(function))
		return returns(hipErrorInvalidDeviceFunction);
	if (!items)
		return returns(hipErrorInvalidConfiguration);
	return ends(kernel_launch(function, args, queue_of(stream)));
}

#define HOST_LAUNCH(symbol, shared_type, default_stream, ...)                                    \
	hipError_t symbol(const void *f, dim3 grid, dim3 block, void **args, shared_type shared, \
			  hipStream_t stream, ##__VA_ARGS__)                                     \
	{                                                                                        \
		return launch(f, grid.x * block.x, args, stream ? stream : (default_stream));    \
	}

HOST_LAUNCH(hipLaunchKernel, size_t, NULL)
HOST_LAUNCH(hipLaunchKernel_spt, size_t, hipStreamPerThread)
HOST_LAUNCH(hipLaunchCooperativeKernel, unsigned, NULL)
HOST_LAUNCH(hipLaunchCooperativeKernel_spt, unsigned, hipStreamPerThread)
HOST_LAUNCH(hipExtLaunchKernel, size_t, NULL, hipEvent_t start, hipEvent_t stop, int flags)

#define MODULE_LAUNCH(symbol, shared_type, ...)                                                \
	hipError_t symbol(hipFunction_t f, unsigned gx, unsigned gy, unsigned gz, unsigned bx, \
			  unsigned by, unsigned bz, shared_type shared, hipStream_t stream,    \
			  void **args, ##__VA_ARGS__)                                          \
	{                                                                                      \
		return launch(f, gx * bx, args, stream);                                       \
	}

MODULE_LAUNCH(hipModuleLaunchKernel, unsigned, void **extra)
MODULE_LAUNCH(hipModuleLaunchCooperativeKernel, unsigned)
MODULE_LAUNCH(hipExtModuleLaunchKernel, size_t, void **extra, hipEvent_t start, hipEvent_t stop,
	      uint32_t flags)
MODULE_LAUNCH(hipHccModuleLaunchKernel, size_t, void **extra, hipEvent_t start, hipEvent_t stop)

hipError_t hipLaunchKernelExC(const struct launch_config *config, const void *f, void **args)
{
	return launch(f, config->grid.x, args, config->stream);
}

hipError_t hipDrvLaunchKernelEx(const struct driver_launch_config *config, hipFunction_t f,
				void **args, void **extra)
{
	return launch(f, config->grid[0], args, config->stream);
}

#define MULTI_LAUNCH(symbol)                                                                 \
	hipError_t symbol(hipLaunchParams *list, int count, unsigned flags)                  \
	{                                                                                    \
		hipError_t error = returns(count > DEVICE_COUNT ? hipErrorInvalidValue : 0); \
                                                                                             \
		for (int i = 0; i < count && !error; i++)                                    \
			error = launch(list[i].func, list[i].gridDim.x, list[i].args,        \
				       list[i].stream);                                      \
		return error;                                                                \
	}

MULTI_LAUNCH(hipLaunchCooperativeKernelMultiDevice)
MULTI_LAUNCH(hipExtLaunchMultiKernelMultiDevice)

hipError_t __hipPushCallConfiguration(dim3 gridDim, dim3 blockDim, size_t sharedMem,
				      hipStream_t stream)
{
	configured = (struct configuration){gridDim, blockDim, sharedMem, stream};
	return ends(DONE);
}

hipError_t __hipPopCallConfiguration(dim3 *gridDim, dim3 *blockDim, size_t *sharedMem,
				     hipStream_t *stream)
{
	*gridDim = configured.grid;
	*blockDim = configured.block;
	*sharedMem = configured.shared;
	*stream = configured.stream;
	return ends(DONE);
}

hipError_t hipConfigureCall(dim3 gridDim, dim3 blockDim, size_t sharedMem, hipStream_t stream)
{
	return __hipPushCallConfiguration(gridDim, blockDim, sharedMem, stream);
}

hipError_t hipLaunchByPtr(const void *func)
{
	return hipLaunchKernel(func, configured.grid, configured.block, NULL, 0, configured.stream);
}

hipError_t hipMalloc(void **ptr, size_t size)
{
	*ptr = memory_allocate(size);
	return ends(DONE);
}

hipError_t hipFree(void *ptr)
{
	device_wait();
	memory_free(ptr);
	return ends(DONE);
}

hipError_t hipPointerGetAttributes(hipPointerAttribute_t *attributes, const void *ptr)
{
	const bool on_device = memory_is_on_device(ptr);
	const int rocm6_device = 2, rocm5_device = 1;

	*(int *)attributes = !on_device ? 0 : version() >= ROCM6 ? rocm6_device : rocm5_device;
	return returns(on_device || version() >= ROCM6 ? hipSuccess : hipErrorInvalidValue);
}

static hipError_t copy(void *to, const void *from, int value, size_t bytes, hipStream_t stream,
		       bool blocks)
{
	if (!to)
		return returns(hipErrorInvalidValue);
	const enum outcome outcome = queue_copy(queue_of(stream), to, from, value, bytes);

	return ends(!outcome && blocks ? queue_wait(queue_of(stream)) : outcome);
}

/* Defines a copy and its Async form. Rows are taken to be packed. */
#define COPIES(symbol, to, from, value, bytes, ...)                 \
	hipError_t symbol(__VA_ARGS__)                              \
	{                                                           \
		return copy(to, from, value, bytes, NULL, true);    \
	}                                                           \
	hipError_t symbol##Async(__VA_ARGS__, hipStream_t stream)   \
	{                                                           \
		return copy(to, from, value, bytes, stream, false); \
	}

COPIES(hipMemcpy, dst, src, 0, size, void *dst, const void *src, size_t size, hipMemcpyKind kind)
COPIES(hipMemcpyDtoD, dst, src, 0, size, hipDeviceptr_t dst, hipDeviceptr_t src, size_t size)
COPIES(hipMemcpyDtoH, dst, src, 0, size, void *dst, hipDeviceptr_t src, size_t size)
COPIES(hipMemcpyPeer, dst, src, 0, size, void *dst, int to, const void *src, int from, size_t size)
COPIES(hipMemcpyToSymbol, (char *)symbol + offset, src, 0, size, const void *symbol,
       const void *src, size_t size, size_t offset, hipMemcpyKind kind)
COPIES(hipMemcpy2D, dst, src, 0, (width) * (height), void *dst, size_t dst_pitch, const void *src,
       size_t src_pitch, size_t width, size_t height, hipMemcpyKind kind)
COPIES(hipMemcpy3D, p->dstPtr.ptr, p->srcPtr.ptr, 0,
       (p->extent.width) * (p->extent.height) * (p->extent.depth), const struct hipMemcpy3DParms *p)
COPIES(hipMemcpyParam2D, p->dstHost, p->srcDevice, 0, (p->WidthInBytes) * (p->Height),
       const hip_Memcpy2D *p)
COPIES(hipDrvMemcpy3D, p->dstDevice, p->srcHost, 0,
       (size_t)(p->WidthInBytes) * (p->Height) * (p->Depth), const HIP_MEMCPY3D *p)
COPIES(hipMemset, dst, NULL, value, size, void *dst, int value, size_t size)
COPIES(hipMemsetD32, dst, NULL, value, (count) * sizeof(int), hipDeviceptr_t dst, int value,
       size_t count)
