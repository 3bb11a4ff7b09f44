/* One call of the program's, from before the real function until its event. */
#pragma once

#include <errno.h>

#include "agent/core/wait.h"
#include "agent/opencl/device/api.h"

struct opencl_queue;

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

/* The agent_epoch for which the runtime is registered. */
extern AGENT_LOCAL _Atomic uint32_t opencl_registered;

void opencl_register(void);
void opencl_call_finish(struct opencl_call *call, cl_int status);

AGENT_INLINE struct opencl_call opencl_call_new(uint32_t name)
{
	struct agent_thread *thread = agent_thread();

	if (caa_unlikely(atomic_load_explicit(&opencl_registered, memory_order_relaxed) !=
			 atomic_load_explicit(&agent_epoch, memory_order_relaxed)))
		opencl_register();
	return (struct opencl_call){.thread = thread, .name = name};
}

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

/* The body of a wrapper. The statements may use `call`; only `invocation` may change errno. */
#define OPENCL_TRACE(name, before, invocation, outcome, after)                            \
	do {                                                                              \
		struct opencl_call traced = opencl_call_new(name), *const call = &traced; \
		int saved_errno = errno;                                                  \
                                                                                          \
		before;                                                                   \
		opencl_call_begin(call);                                                  \
		errno = saved_errno;                                                      \
		invocation;                                                               \
		saved_errno = errno;                                                      \
		call->end = call->start ? agent_ticks() : 0;                              \
                                                                                          \
		const cl_int call_status = (outcome);                                     \
                                                                                          \
		if (call_status == CL_SUCCESS)                                            \
			after;                                                            \
		if (call->thread)                                                         \
			opencl_call_finish(call, call_status);                            \
		errno = saved_errno;                                                      \
	} while (0)
