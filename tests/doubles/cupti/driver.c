/* As much of the driver and the runtime as the tests' programs use. A stream is its own id. */
#include <dlfcn.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tests/doubles/cupti/device.h"
#include "tests/doubles/cupti/driver.h"

#define KERNEL_BITS 18
#define NODES_MAX 64
#define DEFAULT_STREAM_ID 7
#define GRAPH_ID 5
#define COPY_NS 1000
#define FIRST_BUS 0x10

static struct kernel {
	const void *handle;
	const char *name;
} kernels[1U << KERNEL_BITS];
static struct double_work nodes[NODES_MAX]; /* of the one graph */
static int node_count;
_Atomic bool driver_is_capturing;
static _Atomic uint32_t last_corr;
static _Thread_local uint32_t corr, depth;
static _Atomic long nccl_ns = 20000;
/* As in the real driver, a free that waits for the device holds up other threads' calls. */
static pthread_mutex_t driver_lock = PTHREAD_MUTEX_INITIALIZER;

/* The handle's slot, or the free one that it would take. */
static struct kernel *slot_of(const void *handle)
{
	size_t at = (uintptr_t)handle * UINT64_C(0x9e3779b97f4a7c15) >> (64 - KERNEL_BITS);

	while (kernels[at].handle && kernels[at].handle != handle)
		at = (at + 1) % (1U << KERNEL_BITS);
	return &kernels[at];
}

void double_register(const void *handle, const char *name)
{
	*slot_of(handle) = (struct kernel){handle, name};
}

void double_nccl_kernels_take(long ns)
{
	nccl_ns = ns;
}

void double_await_driver_lock(void)
{
	pthread_mutex_lock(&driver_lock);
	pthread_mutex_unlock(&driver_lock);
}

static const char *name_of(const void *handle)
{
	return slot_of(handle)->name;
}

static void inject(void)
{
	const char *path = getenv("CUDA_INJECTION64_PATH");
	void *library = path ? dlopen(path, RTLD_NOW) : NULL;
	int (*initialize)(void) = library ? dlsym(library, "InitializeInjection") : NULL;

	if (initialize)
		initialize();
}

CUresult cuInit(unsigned Flags)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	(void)Flags;
	pthread_once(&once, inject);
	return CUDA_SUCCESS;
}

/* The first call initialises the driver after its own entry, so a tool sees only its exit. */
void call_enter(struct call *call)
{
	if (!depth++)
		corr = ++last_corr;
	call->data.correlationId = corr;
	call->data.correlationData = &call->scratch;
	if (device_tool)
		device_tool->report(call->domain, call->id, &call->data);
	cuInit(0);
	double_await_driver_lock();
}

int call_leave(struct call *call, int result)
{
	call->data.callbackSite = CUPTI_API_EXIT;
	call->data.functionReturnValue = &result;
	if (device_tool)
		device_tool->report(call->domain, call->id, &call->data);
	call->data.functionReturnValue = NULL;
	depth--;
	return result;
}

int driver_submit(struct double_work work, CUstream stream)
{
	work.stream = stream ? (uintptr_t)stream : DEFAULT_STREAM_ID;
	work.corr = corr;
	if (driver_is_capturing && work.stream != DOUBLE_UNCAPTURED_STREAM) {
		nodes[node_count++] = work;
		return 0;
	}
	if (work.ns == DOUBLE_RUNS_AS_NCCL)
		work.ns = nccl_ns;
	device_submit(&work, NULL);
	return 0;
}

static int launch(CUfunction function, dim3 grid, dim3 block, CUstream stream, void **arguments)
{
	if (!name_of(function) || block.x * block.y * block.z > 1024)
		return CUDA_ERROR_INVALID_VALUE;
	return driver_submit((struct double_work){.kind = CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL,
						  .name = name_of(function),
						  .grid = grid,
						  .block = block,
						  .ns = *(long *)arguments[0]},
			     stream);
}

CUresult cuLaunchKernel(CUfunction f, unsigned gridDimX, unsigned gridDimY, unsigned gridDimZ,
			unsigned blockDimX, unsigned blockDimY, unsigned blockDimZ,
			unsigned sharedMemBytes, CUstream hStream, void **kernelParams,
			void **extra)
{
	DRIVER(cuLaunchKernel, name_of(f), f, gridDimX, gridDimY, gridDimZ, blockDimX, blockDimY,
	       blockDimZ, sharedMemBytes, hStream, kernelParams, extra);
	return call_leave(&call,
			  launch(f, (dim3){gridDimX, gridDimY, gridDimZ},
				 (dim3){blockDimX, blockDimY, blockDimZ}, hStream, kernelParams));
}

CUresult cuLaunchKernelEx(const CUlaunchConfig *config, CUfunction f, void **kernelParams,
			  void **extra)
{
	DRIVER(cuLaunchKernelEx, name_of(f), config, f, kernelParams, extra);
	return call_leave(&call,
			  launch(f, (dim3){config->gridDimX, config->gridDimY, config->gridDimZ},
				 (dim3){config->blockDimX, config->blockDimY, config->blockDimZ},
				 config->hStream, kernelParams));
}

CUresult cuStreamSynchronize(CUstream hStream)
{
	DRIVER(cuStreamSynchronize, NULL, hStream);
	device_wait();
	return call_leave(&call, 0);
}

static int launch_by_driver(const void *func, dim3 grid, dim3 block, CUstream stream, void **args)
{
	return cuLaunchKernel((CUfunction)func, grid.x, grid.y, grid.z, block.x, block.y, block.z,
			      0, stream, args, NULL);
}

cudaError_t cudaLaunchKernel(const void *func, dim3 gridDim, dim3 blockDim, void **args,
			     size_t sharedMem, cudaStream_t stream)
{
	RUNTIME(cudaLaunchKernel_v7000, name_of(func), func, gridDim, blockDim, args, sharedMem,
		stream);
	return call_leave(&call, launch_by_driver(func, gridDim, blockDim, stream, args));
}

/* It has no name for the kernel, as when the kernel's module is not loaded yet. */
cudaError_t cudaLaunchKernelExC(const cudaLaunchConfig_t *config, const void *func, void **args)
{
	RUNTIME(cudaLaunchKernelExC_v11060, NULL, config, func, args);
	return call_leave(&call, launch_by_driver(func, config->gridDim, config->blockDim,
						  config->stream, args));
}

static int move(CUpti_ActivityKind kind, uint8_t copy_kind, size_t bytes)
{
	driver_submit(
		(struct double_work){
			.kind = kind, .copy_kind = copy_kind, .bytes = bytes, .ns = COPY_NS},
		NULL);
	return driver_is_capturing ? 0 : (int)cuStreamSynchronize(NULL);
}

cudaError_t cudaMemcpy(void *dst, const void *src, size_t count, enum cudaMemcpyKind kind)
{
	static const uint8_t kinds[] = {
		[cudaMemcpyHostToHost] = CUPTI_ACTIVITY_MEMCPY_KIND_HTOH,
		[cudaMemcpyHostToDevice] = CUPTI_ACTIVITY_MEMCPY_KIND_HTOD,
		[cudaMemcpyDeviceToHost] = CUPTI_ACTIVITY_MEMCPY_KIND_DTOH,
		[cudaMemcpyDeviceToDevice] = CUPTI_ACTIVITY_MEMCPY_KIND_DTOD,
	};

	RUNTIME(cudaMemcpy_v3020, NULL, dst, src, count, kind);
	return call_leave(&call, move(CUPTI_ACTIVITY_KIND_MEMCPY, kinds[kind], count));
}

/* As with pageable memory, it waits for the device. */
cudaError_t cudaMemcpyAsync(void *dst, const void *src, size_t count, enum cudaMemcpyKind kind,
			    cudaStream_t stream)
{
	RUNTIME(cudaMemcpyAsync_v3020, NULL, dst, src, count, kind, stream);
	return call_leave(&call,
			  move(CUPTI_ACTIVITY_KIND_MEMCPY, CUPTI_ACTIVITY_MEMCPY_KIND_DTOH, count));
}

cudaError_t cudaMemcpyPeer(void *dst, int dstDevice, const void *src, int srcDevice, size_t count)
{
	RUNTIME(cudaMemcpyPeer_v4000, NULL, dst, dstDevice, src, srcDevice, count);
	return call_leave(
		&call, move(CUPTI_ACTIVITY_KIND_MEMCPY2, CUPTI_ACTIVITY_MEMCPY_KIND_PTOP, count));
}

cudaError_t cudaMemset(void *devPtr, int value, size_t count)
{
	RUNTIME(cudaMemset_v3020, NULL, devPtr, value, count);
	return call_leave(&call, move(CUPTI_ACTIVITY_KIND_MEMSET, 0, count));
}

cudaError_t cudaMalloc(void **devPtr, size_t size)
{
	RUNTIME(cudaMalloc_v3020, NULL, devPtr, size);
	*devPtr = kernels; /* copies move nothing */
	return call_leave(&call, 0);
}

cudaError_t cudaFree(void *devPtr)
{
	RUNTIME(cudaFree_v3020, NULL, devPtr);
	pthread_mutex_lock(&driver_lock);
	device_wait();
	pthread_mutex_unlock(&driver_lock);
	return call_leave(&call, 0);
}

cudaError_t cudaFreeHost(void *ptr)
{
	RUNTIME(cudaFreeHost_v3020, NULL, ptr);
	device_wait();
	return call_leave(&call, 0);
}

cudaError_t cudaGetLastError(void)
{
	RUNTIME_PLAIN(cudaGetLastError_v3020);
	return call_leave(&call, 0);
}

cudaError_t cudaStreamCreate(cudaStream_t *pStream)
{
	RUNTIME(cudaStreamCreate_v3020, NULL, pStream);
	*pStream = (cudaStream_t)(DEFAULT_STREAM_ID + 1);
	return call_leave(&call, 0);
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream)
{
	RUNTIME(cudaStreamSynchronize_v3020, NULL, stream);
	return call_leave(&call, cuStreamSynchronize(stream));
}

cudaError_t cudaDeviceSynchronize(void)
{
	RUNTIME_PLAIN(cudaDeviceSynchronize_v3020);
	return call_leave(&call, cuStreamSynchronize(NULL));
}

cudaError_t cudaStreamQuery(cudaStream_t stream)
{
	RUNTIME(cudaStreamQuery_v3020, NULL, stream);
	return call_leave(&call, device_idle() ? cudaSuccess : cudaErrorNotReady);
}

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, enum cudaStreamCaptureMode mode)
{
	RUNTIME(cudaStreamBeginCapture_v10000, NULL, stream, mode);
	driver_is_capturing = true;
	node_count = 0;
	return call_leave(&call, 0);
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t *pGraph)
{
	RUNTIME(cudaStreamEndCapture_v10000, NULL, stream, pGraph);
	driver_is_capturing = false;
	*pGraph = (cudaGraph_t)nodes;
	return call_leave(&call, 0);
}

cudaError_t cudaGraphInstantiate(cudaGraphExec_t *pGraphExec, cudaGraph_t graph,
				 unsigned long long flags)
{
	RUNTIME(cudaGraphInstantiate_v12000, NULL, pGraphExec, graph, flags);
	*pGraphExec = (cudaGraphExec_t)graph;
	return call_leave(&call, 0);
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t graphExec, cudaStream_t stream)
{
	RUNTIME(cudaGraphLaunch_v10000, NULL, graphExec, stream);
	for (int i = 0; i < node_count; i++) {
		nodes[i].graph = GRAPH_ID;
		driver_submit(nodes[i], stream);
	}
	return call_leave(&call, 0);
}

const char *cudaGetErrorName(cudaError_t error)
{
	RUNTIME_PLAIN(cudaGetErrorName_v6050);
	call_leave(&call, -1); /* what a tool reads of the pointer is no error code */
	return error ? "cudaErrorUnknown" : "cudaSuccess";
}

long double_synchronize(long unused)
{
	(void)unused;
	return cudaDeviceSynchronize();
}

/* Whatever its number in the process, its device is the node's CUDA_DOUBLE_GPU. */
CUresult cuDeviceGetPCIBusId(char *pciBusId, int len, CUdevice dev)
{
	(void)dev;
	snprintf(pciBusId, (size_t)len, "0000:%02lX:00.0",
		 FIRST_BUS + strtol(getenv("CUDA_DOUBLE_GPU") ?: "0", NULL, 10));
	return CUDA_SUCCESS;
}

CUresult cuDeviceGetByPCIBusId(CUdevice *dev, const char *pciBusId)
{
	*dev = (CUdevice)strtol(pciBusId + strlen("0000:"), NULL, 16) - FIRST_BUS;
	return CUDA_SUCCESS;
}
