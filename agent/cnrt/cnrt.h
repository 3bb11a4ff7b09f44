/* The part of CNRT's ABI (version 6) that the agent calls. All of its enums are ints. */
#pragma once

enum {
	CNRT_NOT_READY = 1,
	CNRT_NOT_SUPPORTED = 100050,
	CNRT_BUSY = 632014, /* what older releases say for CNRT_NOT_READY */
};

enum cnrt_direction {
	CNRT_HOST_TO_DEVICE,
	CNRT_DEVICE_TO_DEVICE,
	CNRT_DEVICE_TO_HOST,
	CNRT_HOST_TO_HOST,
	CNRT_PEER_TO_PEER,
	CNRT_NO_DIRECTION,
};

#define CNRT_CAPTURE_RELAXED 2
#define CNRT_MEMORY_DEVICE 2

struct cnrt_dim3 {
	unsigned x, y, z;
};

union cnrt_pointer_attributes {
	int memory_type;
	void *rest[32]; /* room for it to grow */
};

/* Applies X to each function's name and parameters. */
#define CNRT_NEEDED_FUNCTIONS(X)                                        \
	X(cnrtPeekAtLastError, (void))                                  \
	X(cnrtGetLastError, (void))                                     \
	X(cnrtGetDevice, (int *device))                                 \
	X(cnrtSetDevice, (int device))                                  \
	X(cnrtQueueIsCapturing, (void *queue, int *status))             \
	X(cnrtNotifierCreate, (void **notifier))                        \
	X(cnrtPlaceNotifier, (void *notifier, void *queue))             \
	X(cnrtQueryNotifier, (void *notifier))                          \
	X(cnrtNotifierDuration, (void *start, void *end, float *us))    \
	X(cnrtNotifierElapsedTime, (void *start, void *end, float *ms)) \
	X(cnrtPointerGetAttributes,                                     \
	  (union cnrt_pointer_attributes * attributes, const void *pointer))

#define CNRT_DECLARE(name, parameters) int name parameters;
CNRT_NEEDED_FUNCTIONS(CNRT_DECLARE)
int cnrtThreadExchangeQueueCaptureMode(int *mode);

/*
 * For the archive in wrap/: tells the agent where a statically linked function is. Returns what
 * to call in its place, which is a hook or `real`; or NULL if the agent follows another CNRT.
 */
__attribute__((visibility("default"))) void *gputrace_agent_cnrt_bind(const char *name, void *real);
