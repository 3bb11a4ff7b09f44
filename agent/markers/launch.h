/* The moment before a kernel launch, where subscribers are told and `delay kernel` acts. */
#pragma once

#include "agent/core/agent.h"
#include "agent/core/work.h"
#include "agent/markers/gputrace.h"

extern AGENT_LOCAL _Atomic uint32_t agent_launch_subscribers;

/* Whether agent_before_launch has anything to do. It holds with or without a session. */
AGENT_INLINE bool agent_launch_watched(void)
{
	return atomic_load_explicit(&agent_launch_subscribers, memory_order_relaxed) |
	       atomic_load_explicit(&agent_control->rule_count, memory_order_relaxed);
}

/* Call it on the launching thread, holding no lock, before the launch's start time is read. */
void agent_before_launch(const struct gputrace_launch *launch);

/* The same, for a kernel as its event will show it. */
void agent_before_kernel(const char *api, const struct agent_work *work, const void *kernel,
			 const void *queue);
