/* One call of the program's, from before the real function until its event. */
#pragma once

#include "agent/core/wait.h"
#include "agent/opencl/device/discover.h"

struct opencl_call {
	struct agent_thread *thread; /* NULL if it is not traced */
	struct opencl_queue *queue;  /* that it adds to or waits for; NULL if it is not traced */
	cl_event *event;	     /* where a command's event goes; NULL if it makes none */
	cl_event own_event;	     /* that place, if the program wants no event */
	uint64_t start, end;	     /* ticks; 0 unless the call is recorded */
	int64_t launched;	     /* monotonic ns; 0 unless its command is recorded */
	int64_t corr, bytes;
	uint64_t ticket; /* of its enqueue, until that is handed to the collector; else 0 */
	uint32_t name;
	uint32_t kernel; /* the name of the one it launches */
	bool blocks;	 /* until `queue` has come far enough */
	bool is_poll;	 /* cleared once it turns out to have found something */
};

/* Every call shows in `waits`: a build or an allocation can hold a rank up as well. */
AGENT_INLINE void opencl_call_begin(struct opencl_call *call)
{
	if (!call->thread)
		return;

	const uint32_t sources = agent_sources();

	if (sources & SOURCE_OF(API_OPENCL)) {
		if (sources & SOURCE_CALLS)
			call->start = agent_ticks();
		if (call->event)
			call->launched = monotonic_ns();
	}
	if (!call->is_poll)
		agent_wait_begin(call->thread, API_OPENCL, call->name, call->start, 0,
				 call->blocks);
}

void opencl_call_finish(struct opencl_call *call, cl_int status);

/* Makes the call ask for an event, through `event`, which is the wrapper's own parameter. */
void opencl_command_prepare(struct opencl_call *call, cl_command_queue queue, cl_event **event,
			    bool blocks);

/* Follows what the call has enqueued, if it is traced. `command` has only its work and batch. */
void opencl_command_follow(struct opencl_call *call, struct opencl_command *command);

/* Before a call that blocks. */
void opencl_wait_for_queue(struct opencl_call *call, cl_command_queue queue);
void opencl_wait_for_events(struct opencl_call *call, cl_uint count, const cl_event *events);

/* The program has learnt that these are complete. */
void opencl_events_finished(cl_uint count, const cl_event *events);

/* After clGetEventInfo, which left `value`. */
void opencl_event_polled(struct opencl_call *call, cl_event event, const void *value);
