/*
 * How the device tells the host of its progress: events, and writes to the host's memory.
 * A use that would harm a real program aborts.
 */
#include <stdatomic.h>
#include <stdlib.h>

#include "tests/doubles/cupti/device.h"
#include "tests/doubles/cupti/driver.h"

struct CUevent_st {
	_Atomic uint64_t end;
};

/* The one range of the host's memory that the device may write to. */
static _Atomic CUdeviceptr mapped, mapped_end;
static _Thread_local CUstreamCaptureMode capture_mode = CU_STREAM_CAPTURE_MODE_GLOBAL;

static void require(bool condition)
{
	if (!condition)
		abort();
}

CUresult cuCtxGetCurrent(CUcontext *pctx)
{
	*pctx = (CUcontext)&mapped;
	return CUDA_SUCCESS;
}

CUresult cuMemHostRegister_v2(void *p, size_t bytesize, unsigned Flags)
{
	DRIVER(cuMemHostRegister_v2, NULL, p, bytesize, Flags);
	/* In any other mode it would ruin a graph that another thread is capturing. */
	require(capture_mode == CU_STREAM_CAPTURE_MODE_RELAXED && !mapped);
	mapped = (CUdeviceptr)p;
	mapped_end = mapped + bytesize;
	return call_leave(&call, 0);
}

CUresult cuMemHostGetDevicePointer_v2(CUdeviceptr *pdptr, void *p, unsigned Flags)
{
	DRIVER(cuMemHostGetDevicePointer_v2, NULL, pdptr, p, Flags);
	*pdptr = (CUdeviceptr)p;
	return call_leave(&call, *pdptr == mapped ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE);
}

static int write_word(CUpti_ActivityKind kind, CUdeviceptr word, uint32_t value, CUstream stream)
{
	require(word >= mapped && word < mapped_end);
	return driver_submit((struct double_work){.kind = kind,
						  .bytes = sizeof(value),
						  .word = (_Atomic uint32_t *)word,
						  .value = value},
			     stream);
}

CUresult cuStreamWriteValue32_v2(CUstream stream, CUdeviceptr addr, cuuint32_t value,
				 unsigned flags)
{
	DRIVER(cuStreamWriteValue32_v2, NULL, stream, addr, value, flags);
	/* The runtime's functions fail on the node that it would leave in the program's graph. */
	require(!driver_is_capturing);
	return call_leave(&call, write_word(CUPTI_ACTIVITY_KIND_INVALID, addr, value, stream));
}

CUresult cuMemsetD32Async(CUdeviceptr dstDevice, unsigned ui, size_t N, CUstream hStream)
{
	DRIVER(cuMemsetD32Async, NULL, dstDevice, ui, N, hStream);
	require(N == 1);
	return call_leave(&call, write_word(CUPTI_ACTIVITY_KIND_MEMSET, dstDevice, ui, hStream));
}

CUresult cuStreamIsCapturing(CUstream hStream, CUstreamCaptureStatus *captureStatus)
{
	DRIVER(cuStreamIsCapturing, NULL, hStream, captureStatus);
	*captureStatus = driver_is_capturing ? CU_STREAM_CAPTURE_STATUS_ACTIVE
					     : CU_STREAM_CAPTURE_STATUS_NONE;
	return call_leave(&call, 0);
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode *mode)
{
	const CUstreamCaptureMode old = capture_mode;

	capture_mode = *mode;
	*mode = old;
	return CUDA_SUCCESS;
}

cudaError_t cudaDeviceReset(void)
{
	RUNTIME_PLAIN(cudaDeviceReset_v3020);
	device_wait();
	mapped = mapped_end = 0;
	return call_leave(&call, 0);
}

cudaError_t cudaEventCreate(cudaEvent_t *event)
{
	RUNTIME(cudaEventCreate_v3020, NULL, event);
	*event = calloc(1, sizeof(**event));
	return call_leave(&call, 0);
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream)
{
	RUNTIME(cudaEventRecord_v3020, NULL, event, stream);
	device_submit(&(struct double_work){0}, &event->end);
	return call_leave(&call, 0);
}

cudaError_t cudaEventElapsedTime(float *ms, cudaEvent_t start, cudaEvent_t end)
{
	*ms = (float)(end->end - start->end) / 1e6F;
	return cudaSuccess;
}
