/* The process sees one device, whose place among the machine's four is DOUBLE_DEVICE. */
#include "tests/doubles/nccl/runtime.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tests/doubles/cupti/driver.h"

#define CUDA_13_0 13000
#define COUNT(array) (sizeof(array) / sizeof(*(array)))

static const char kernel[] = "_Z21ncclDevKernel_Generic24ncclDevKernelArgsStorageILm4096EE";

static int succeed(void)
{
	return 0;
}

static int refuse(void)
{
	return CUDA_ERROR_NOT_SUPPORTED;
}

static int give_zero(int *answer)
{
	*answer = 0;
	return cuInit(0);
}

static int give_one(int *answer)
{
	*answer = 1;
	return cuInit(0);
}

static int give_version(int *version)
{
	*version = CUDA_13_0;
	return 0;
}

static int give_handle(void **handle)
{
	static _Atomic uintptr_t last = 100;

	*handle = (void *)++last;
	return 0;
}

static const char *device_number(void)
{
	const char *number = getenv("DOUBLE_DEVICE");

	return number ? number : "0";
}

static int give_bus_id(char *text, int room)
{
	snprintf(text, room, "0000:1%s:00.0", device_number());
	return 0;
}

static int give_uuid(CUuuid *uuid)
{
	*uuid = (CUuuid){{*device_number()}};
	return 0;
}

static int give_attribute(int *value, enum cudaDeviceAttr attribute)
{
	*value = attribute == cudaDevAttrComputeCapabilityMajor		? 9
		 : attribute == cudaDevAttrMaxSharedMemoryPerBlockOptin ? 232448
		 : attribute == cudaDevAttrMultiProcessorCount		? 132
									: 0;
	return 0;
}

static int give_properties(struct cudaDeviceProp *properties)
{
	*properties = (struct cudaDeviceProp){
		.name = "double", .major = 9, .totalGlobalMem = 80UL << 30, .warpSize = 32};
	return give_uuid(&properties->uuid);
}

static int give_priorities(int *least, int *greatest)
{
	*least = *greatest = 0;
	return 0;
}

static int give_kernel_attributes(struct cudaFuncAttributes *attributes)
{
	attributes->sharedSizeBytes = attributes->localSizeBytes = 0;
	return 0;
}

static int give_kernel(const void **function)
{
	double_register(kernel, kernel);
	*function = kernel;
	return 0;
}

static const char *give_error_text(void)
{
	return "an error of the double's";
}

static int give_driver_error_text(int error, const char **text)
{
	(void)error;
	*text = give_error_text();
	return 0;
}

static int allocate(void **memory, size_t bytes)
{
	return posix_memalign(memory, 4096, bytes ? bytes : 1);
}

static int give_device_pointer(void **device, void *host)
{
	*device = host;
	return 0;
}

static int give_pointer_attributes(struct cudaPointerAttributes *attributes, void *pointer)
{
	attributes->type = cudaMemoryTypeDevice;
	attributes->device = 0;
	attributes->devicePointer = pointer;
	return 0;
}

static int copy(void *target, const void *source, size_t bytes)
{
	memmove(target, source, bytes);
	return 0;
}

static int fill(void *target, int value, size_t bytes)
{
	memset(target, value, bytes);
	return 0;
}

static int give_capture(CUstream stream, int *status, unsigned long long *id, void **graph,
			void **nodes, void **edges, size_t *node_count)
{
	(void)stream;
	*status = driver_is_capturing;
	if (id)
		*id = 1;
	if (graph)
		*graph = &driver_is_capturing;
	if (nodes)
		*nodes = NULL;
	if (edges)
		*edges = NULL;
	if (node_count)
		*node_count = 0;
	return 0;
}

/* CUDA 12's form of it. */
static int give_capture_v2(CUstream stream, int *status, unsigned long long *id, void **graph,
			   void **nodes, size_t *node_count)
{
	return give_capture(stream, status, id, graph, nodes, NULL, node_count);
}

static int call_on_host(CUstream stream, void (*function)(void *), void *argument)
{
	return driver_submit((struct double_work){.function = function, .argument = argument},
			     stream);
}

static int launch(const CUlaunchConfig *config, CUfunction function)
{
	return cuLaunchKernelEx(config, function, (void *[]){&(long){DOUBLE_RUNS_AS_NCCL}}, NULL);
}

static int give_entry_point(const char *name, void **function, unsigned version,
			    unsigned long long flags, int *status);

/* CUDA 12's form of it. */
static int give_entry_point_v1(const char *name, void **function, unsigned long long flags,
			       int *status)
{
	return give_entry_point(name, function, 0, flags, status);
}

/* Each ignores the arguments that it does not declare. */
static const struct {
	const char *name;
	void *function;
} functions[] = {
	{"cuCtxGetCurrent", cuCtxGetCurrent},
	{"cuDeviceGet", give_zero},
	{"cuDeviceGetAttribute", give_zero},
	{"cuDeviceGetUuid", give_uuid},
	{"cuGetErrorName", give_driver_error_text},
	{"cuGetErrorString", give_driver_error_text},
	{"cuLaunchKernelEx", launch},
	{"cudaDeviceCanAccessPeer", give_zero},
	{"cudaDeviceGetAttribute", give_attribute},
	{"cudaDeviceGetPCIBusId", give_bus_id},
	{"cudaDeviceGetStreamPriorityRange", give_priorities},
	{"cudaDriverGetVersion", give_version},
	{"cudaEventCreate", give_handle},
	{"cudaEventCreateWithFlags", give_handle},
	{"cudaFuncGetAttributes", give_kernel_attributes},
	{"cudaGetDevice", give_zero},
	{"cudaGetDeviceCount", give_one},
	{"cudaGetDeviceProperties", give_properties},
	{"cudaGetDeviceProperties_v2", give_properties},
	{"cudaGetDriverEntryPoint", give_entry_point_v1},
	{"cudaGetDriverEntryPointByVersion", give_entry_point},
	{"cudaGetErrorString", give_error_text},
	{"cudaGetFuncBySymbol", give_kernel},
	{"cudaHostAlloc", allocate},
	{"cudaHostGetDevicePointer", give_device_pointer},
	{"cudaLaunchHostFunc", call_on_host},
	{"cudaMalloc", allocate},
	{"cudaMallocAsync", allocate},
	{"cudaMallocFromPoolAsync", allocate},
	{"cudaMemcpy", copy},
	{"cudaMemcpyAsync", copy},
	{"cudaMemset", fill},
	{"cudaMemsetAsync", fill},
	{"cudaPointerGetAttributes", give_pointer_attributes},
	{"cudaRuntimeGetVersion", give_version},
	{"cudaStreamCreateWithFlags", give_handle},
	{"cudaStreamCreateWithPriority", give_handle},
	{"cudaStreamGetCaptureInfo", give_capture},
	{"cudaStreamGetCaptureInfo_v2", give_capture_v2},
	{"cudaStreamGetCaptureInfo_v3", give_capture},
	{"cudaStreamIsCapturing", cuStreamIsCapturing},
};

static void *function_named(const char *name, void *otherwise)
{
	for (size_t i = 0; i < COUNT(functions); i++)
		if (strcmp(functions[i].name, name) == 0)
			return functions[i].function;
	return otherwise;
}

static int give_entry_point(const char *name, void **function, unsigned version,
			    unsigned long long flags, int *status)
{
	(void)version, (void)flags;
	*function = function_named(name, refuse);
	if (status)
		*status = 0;
	return 0;
}

void *runtime_function(const char *name)
{
	return function_named(name, succeed);
}
