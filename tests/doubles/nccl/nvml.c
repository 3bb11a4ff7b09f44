/* As much of NVML as NCCL asks: four devices with no links. A handle is the index plus one. */
#include <stdlib.h>

#pragma GCC diagnostic ignored "-Wmissing-prototypes" /* the toolkit need not have nvml.h */

#define DEVICES 4
#define NOT_SUPPORTED 3
#define PEER_ACCESS_NOT_SUPPORTED 5
#define FIRST_BUS 0x10

#define ANSWER(function, result) \
	int function(void)       \
	{                        \
		return result;   \
	}

ANSWER(nvmlInit, 0)
ANSWER(nvmlInit_v2, 0)
ANSWER(nvmlShutdown, 0)
ANSWER(nvmlDeviceGetFieldValues, NOT_SUPPORTED)
ANSWER(nvmlDeviceGetGpuFabricInfoV, NOT_SUPPORTED)
ANSWER(nvmlDeviceGetNvLinkCapability, NOT_SUPPORTED)
ANSWER(nvmlDeviceGetNvLinkRemotePciInfo, NOT_SUPPORTED)
ANSWER(nvmlDeviceGetNvLinkState, NOT_SUPPORTED)
ANSWER(nvmlDeviceGetPlatformInfo, NOT_SUPPORTED)

const char *nvmlErrorString(void)
{
	return "an error of the double's";
}

int nvmlDeviceGetCount_v2(unsigned *count)
{
	*count = DEVICES;
	return 0;
}

int nvmlDeviceGetHandleByIndex(unsigned index, long *handle)
{
	*handle = index + 1;
	return 0;
}

int nvmlDeviceGetHandleByPciBusId(const char *id, long *handle)
{
	*handle = strtol(id + sizeof("0000"), NULL, 16) - FIRST_BUS + 1;
	return 0;
}

int nvmlDeviceGetHandleByPciBusId_v2(const char *id, long *handle)
{
	return nvmlDeviceGetHandleByPciBusId(id, handle);
}

int nvmlDeviceGetIndex(long handle, unsigned *index)
{
	*index = (unsigned)handle - 1;
	return 0;
}

int nvmlDeviceGetCudaComputeCapability(long handle, int *major, int *minor)
{
	(void)handle;
	*major = 9;
	*minor = 0;
	return 0;
}

int nvmlDeviceGetP2PStatus(long first, long second, int kind, int *status)
{
	(void)first, (void)second, (void)kind;
	*status = PEER_ACCESS_NOT_SUPPORTED;
	return 0;
}
