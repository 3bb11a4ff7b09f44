/* A runtime's streams or queues, and what a call that waits on them waits for. */
#pragma once

#include "agent/timing/timing.h"

/* The queue of a stream on a valid device, made on first use. NULL if memory ran out. */
struct gpu_queue *gpu_queue_of(struct gpu_runtime *runtime, void *stream, int device);

/* Before the runtime frees the handle for reuse. Work that is pending on it still arrives. */
void gpu_stream_destroyed(struct gpu_runtime *runtime, void *stream);

/* After a launch that succeeded, whether or not it is recorded. */
void gpu_queue_note_kernel(struct gpu_queue *queue, uint32_t name);
void gpu_kernel_queued(struct gpu_runtime *runtime, void *stream, uint32_t name);

/* The program has placed one of its own events on a stream. */
void gpu_event_placed(struct gpu_runtime *runtime, const struct gpu_call *call, const void *event,
		      void *stream);

/*
 * For a runtime where making or reading a marker might spoil a capture on another queue: before a
 * capture begins, and after any change. Neither is done in between.
 */
void gpu_capture_expected(struct gpu_runtime *runtime, void *stream);
void gpu_capture_changed(struct gpu_runtime *runtime, void *stream);

/* The latest kernel of each queue that a call waits for. */
struct gpu_awaited {
	unsigned count;
	struct {
		struct gpu_queue *queue;
		uint64_t kernel;
	} entries[LIMIT_WAIT_TARGETS];
};

/* Each publishes a call that is about to block. `awaited` is filled. */
void gpu_wait_for_stream(struct gpu_runtime *runtime, struct gpu_call *call, void *stream,
			 struct gpu_awaited *awaited);
void gpu_wait_for_device(struct gpu_runtime *runtime, struct gpu_call *call,
			 struct gpu_awaited *awaited);
void gpu_wait_for_event(struct gpu_runtime *runtime, struct gpu_call *call, const void *event);

/* After the call: if `done`, later waits do not name these kernels. */
void gpu_waited(const struct gpu_awaited *awaited, bool done);

/* Before a poll of a stream: after it, a call of ours would replace the poll's last error. */
void gpu_look_at_stream(struct gpu_runtime *runtime, struct gpu_call *call, void *stream,
			struct gpu_awaited *awaited);

/* Each publishes a poll that has found its stream or event busy. */
void gpu_polled_stream(struct gpu_call *call, const struct gpu_awaited *awaited);
void gpu_polled_event(struct gpu_runtime *runtime, struct gpu_call *call, const void *event);
