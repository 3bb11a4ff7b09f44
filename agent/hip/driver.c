/*
 * HIP's events as markers.
 *
 * Nothing here calls hipEventQuery. It follows a pointer to the stream that the event was last
 * recorded on, which may have been destroyed; it spoils a capture that this stream has begun
 * since; and in ROCm 7 it spoils any capture in global mode. hipEventElapsedTime does none of
 * that, and also says when an event is not ready.
 */
#include "agent/hip/hip.h"

#define ROCM6_VERSION 60000000
/* hipEventDisableSystemFence, which spares the kernels a flush of the caches. */
#define EVENT_WITHOUT_FENCE 0x20000000U
#define EVENT_WITHOUT_FENCE_VERSION 50600000

static int runtime_version(void)
{
	static _Atomic int known;
	int version = atomic_load_explicit(&known, memory_order_relaxed);

	if (!version && !HIP_INVOKE(hipRuntimeGetVersion, &version))
		atomic_store_explicit(&known, version, memory_order_relaxed);
	return version;
}

bool hip_has_rocm6_types(void)
{
	return runtime_version() >= ROCM6_VERSION;
}

/* It also sets the thread up, which hipGetStreamDeviceId needs. */
static int peek_error(void)
{
	return HIP_INVOKE(hipPeekAtLastError, );
}

static void clear_error(void)
{
	HIP_INVOKE(hipGetLastError, );
}

static int device_of(void *stream)
{
	int device = -1;

	/* Without a device, hipGetStreamDeviceId crashes on a thread's own stream. */
	if (!stream || stream == hipStreamPerThread)
		return HIP_INVOKE(hipGetDevice, &device) ? -1 : device;
	/* Unlike hipStreamGetDevice, it is in every release, and refuses a stream without an error.
	 */
	int (*const function)(hipStream_t) = GPU_FUNCTION(&hip_api, hipGetStreamDeviceId);

	return function ? function(stream) : -1;
}

static int set_device(int device)
{
	return HIP_INVOKE(hipSetDevice, device);
}

static uint64_t address_of(int device)
{
	char text[32];

	return HIP_INVOKE(hipDeviceGetPCIBusId, text, sizeof(text), device) ? 0
									    : pci_address_of(text);
}

static int is_capturing(void *stream, bool *capturing)
{
	hipStreamCaptureStatus status = hipStreamCaptureStatusNone;
	const int error = HIP_INVOKE(hipStreamIsCapturing, stream, &status);

	*capturing = !error && status != hipStreamCaptureStatusNone;
	return error;
}

static void relax_capture_mode(void)
{
	hipStreamCaptureMode mode = hipStreamCaptureModeRelaxed;

	HIP_INVOKE(hipThreadExchangeStreamCaptureMode, &mode);
}

static int create(void **marker)
{
	const bool unfenced = runtime_version() >= EVENT_WITHOUT_FENCE_VERSION;
	hipEvent_t event = NULL;
	const int error = HIP_INVOKE(hipEventCreateWithFlags, &event,
				     unfenced ? EVENT_WITHOUT_FENCE : hipEventDefault);

	*marker = event;
	return error;
}

static int place(void *marker, void *stream)
{
	return HIP_INVOKE(hipEventRecord, marker, stream);
}

static int elapsed(void *from, void *to, int64_t *ns)
{
	float ms = 0;
	const int error = HIP_INVOKE(hipEventElapsedTime, &ms, from, to);

	*ns = gpu_round_ns(ms, NS_PER_MS);
	return error == hipErrorNotReady ? GPU_NOT_READY : error;
}

static const struct gpu_driver driver = {
	.max_pending = 16384,
	.thread_stream = hipStreamPerThread,
	.peek_error = peek_error,
	.clear_error = clear_error,
	.device_of = device_of,
	.set_device = set_device,
	.address_of = address_of,
	.is_capturing = is_capturing,
	.relax_capture_mode = relax_capture_mode,
	.create = create,
	.place = place,
	.duration = elapsed,
	.distance = elapsed,
};

const struct gpu_api hip_api = {
	.id = API_HIP,
	.name = "hip",
	.missing = hipErrorNotSupported,
	.find = hook_find,
	.hooks = {.api = API_HIP, .marker = "hipRuntimeGetVersion"},
};

struct gpu_runtime hip_runtime = {.api = &hip_api, .driver = &driver};
