/*
 * The shapes of hook that HIP and CNRT share. The file that uses them has defined RUNTIME, its
 * struct gpu_runtime, and HOOK(symbol, parameters, arguments, before, after).
 */
#pragma once

#include "agent/timing/collect.h"
#include "agent/timing/lifecycle.h"
#include "agent/timing/queue.h"
#include "agent/timing/work.h"

#define CALL(symbol, parameters, arguments) HOOK(symbol, parameters, arguments, , )

#define CALL_WITH_BYTES(symbol, parameters, arguments, size) \
	HOOK(symbol, parameters, arguments, call.bytes = (int64_t)(size), )

#define GRAPH_LAUNCH(symbol, parameters, arguments, graph, stream)  \
	HOOK(symbol, parameters, arguments, struct gpu_work work;   \
	     gpu_graph_begin(RUNTIME, &call, &work, graph, stream), \
	     gpu_work_end(RUNTIME, &call, &work, !result))

/* `copy` is a struct gpu_copy. Working it out may take calls, so only a recorded one is. */
#define COPY_BEGIN(copy, stream, queued)      \
	struct gpu_work work;                 \
	gpu_copy_begin(RUNTIME, &call, &work, \
		       gpu_call_stamp(&call) ? (copy) : (struct gpu_copy){0}, stream, queued)

#define ASYNC_COPY(symbol, parameters, arguments, copy, stream)             \
	HOOK(symbol, parameters, arguments, COPY_BEGIN(copy, stream, true), \
	     gpu_work_end(RUNTIME, &call, &work, !result))

/* With `drains`, the stream is idle once it has returned. */
#define BLOCKING_COPY(symbol, parameters, arguments, copy, stream, queued, drains) \
	HOOK(symbol, parameters, arguments, struct gpu_awaited awaited;            \
	     COPY_BEGIN(copy, stream, queued); work.record.call_blocks = true;     \
	     gpu_wait_for_stream(RUNTIME, &call, stream, &awaited),                \
	     gpu_waited(&awaited, (drains) && !result);                            \
	     gpu_work_end(RUNTIME, &call, &work, !result))

#define STREAM_WAIT(symbol, parameters, arguments, stream)              \
	HOOK(symbol, parameters, arguments, struct gpu_awaited awaited; \
	     gpu_wait_for_stream(RUNTIME, &call, stream, &awaited), gpu_waited(&awaited, !result))

#define DEVICE_WAIT(symbol, parameters, arguments, drains)              \
	HOOK(symbol, parameters, arguments, struct gpu_awaited awaited; \
	     gpu_wait_for_device(RUNTIME, &call, &awaited),             \
	     gpu_waited(&awaited, (drains) && !result))

#define EVENT_WAIT(symbol, parameters, arguments, event) \
	HOOK(symbol, parameters, arguments, gpu_wait_for_event(RUNTIME, &call, event), )

#define EVENT_PLACE(symbol, parameters, arguments, event, stream) \
	HOOK(symbol, parameters, arguments, gpu_event_placed(RUNTIME, &call, event, stream), )

/* `busy` says of `result` that the poll found nothing. */
#define STREAM_POLL(symbol, parameters, arguments, stream, busy)                                  \
	HOOK(symbol, parameters, arguments, struct gpu_awaited awaited;                           \
	     gpu_look_at_stream(RUNTIME, &call, stream, &awaited), gpu_waited(&awaited, !result); \
	     if (busy) gpu_polled_stream(&call, &awaited))

#define EVENT_POLL(symbol, parameters, arguments, event, busy) \
	HOOK(symbol, parameters, arguments, , if (busy) gpu_polled_event(RUNTIME, &call, event))
