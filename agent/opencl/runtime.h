/* The frame of a wrapper, which also registers OpenCL with the core. */
#pragma once

#include "agent/opencl/call.h"

/* The agent_epoch for which the runtime is registered. */
extern AGENT_LOCAL _Atomic uint32_t opencl_registered;

void opencl_register(void);

AGENT_INLINE struct opencl_call opencl_call_new(uint32_t name)
{
	struct agent_thread *thread = agent_thread();

	if (caa_unlikely(atomic_load_explicit(&opencl_registered, memory_order_relaxed) !=
			 atomic_load_explicit(&agent_epoch, memory_order_relaxed)))
		opencl_register();
	return (struct opencl_call){.thread = thread, .name = thread ? agent_sited(name) : name};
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
