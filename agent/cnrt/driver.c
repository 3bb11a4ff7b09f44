/* CNRT's notifiers as markers. */
#include "agent/cnrt/runtime.h"

/* A day: a distance beyond it between two notifiers may be a negative one that has wrapped. */
#define PLAUSIBLE_NS (86400 * NS_PER_S)

static int peek_error(void)
{
	return CNRT_INVOKE(cnrtPeekAtLastError, );
}

static void clear_error(void)
{
	CNRT_INVOKE(cnrtGetLastError, );
}

/* CNRT takes work only for a queue of the current device. */
static int device_of(void *queue)
{
	int device = -1;

	(void)queue;
	return CNRT_INVOKE(cnrtGetDevice, &device) ? -1 : device;
}

static int set_device(int device)
{
	return CNRT_INVOKE(cnrtSetDevice, device);
}

/* The default queue cannot capture, and nor can any in a release without this function. */
static int is_capturing(void *queue, bool *capturing)
{
	int (*const function)(void *, int *) = GPU_FUNCTION(&cnrt_api, cnrtQueueIsCapturing);
	int status = 0;
	const int error = queue && function ? function(queue, &status) : 0;

	*capturing = !error && status;
	return error;
}

static void relax_capture_mode(void)
{
	int mode = CNRT_CAPTURE_RELAXED;

	CNRT_INVOKE(cnrtThreadExchangeQueueCaptureMode, &mode);
}

static int create(void **marker)
{
	return CNRT_INVOKE(cnrtNotifierCreate, marker);
}

static int place(void *marker, void *queue)
{
	return CNRT_INVOKE(cnrtPlaceNotifier, marker, queue);
}

/* The hardware's own time, in microseconds. Only the query is documented not to wait. */
static int duration(void *begin, void *end, int64_t *ns)
{
	float us = 0;
	int error = CNRT_INVOKE(cnrtQueryNotifier, end);

	if (!error)
		error = CNRT_INVOKE(cnrtNotifierDuration, begin, end, &us);
	*ns = gpu_round_ns(us, NS_PER_US);
	return cnrt_is_busy(error) ? GPU_NOT_READY : error;
}

/* The time between two stamps, in milliseconds; 0 if it is refused or out of order. */
static int64_t forward(void *from, void *to)
{
	float ms = 0;
	const int error = CNRT_INVOKE(cnrtNotifierElapsedTime, from, to, &ms);
	const int64_t ns = gpu_round_ns(ms, NS_PER_MS);

	return error || ns < 0 || ns > PLAUSIBLE_NS ? 0 : ns;
}

/* What CNRT gives for notifiers in the reverse order is not documented, so both are tried. */
static int distance(void *from, void *to, int64_t *ns)
{
	*ns = forward(from, to);
	if (!*ns)
		*ns = -forward(to, from);
	return *ns ? 0 : CNRT_NOT_SUPPORTED;
}

static const struct gpu_driver driver = {
	.max_pending = 4096, /* a device has only so many notifiers, and the program needs some */
	.reads_on_device = true,
	.peek_error = peek_error,
	.clear_error = clear_error,
	.device_of = device_of,
	.set_device = set_device,
	.is_capturing = is_capturing,
	.relax_capture_mode = relax_capture_mode,
	.create = create,
	.place = place,
	.duration = duration,
	.distance = distance,
};

const struct gpu_api cnrt_api = {
	.id = API_CNRT,
	.name = "cnrt",
	.missing = CNRT_NOT_SUPPORTED,
	.find = cnrt_find,
	.hooks = {.api = API_CNRT, .marker = "cnrtGetDevice"},
};

struct gpu_runtime cnrt_runtime = {.api = &cnrt_api, .driver = &driver};
