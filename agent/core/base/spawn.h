/* The agent's own threads. */
#pragma once

#include "agent/core/base/state.h"

extern AGENT_LOCAL _Atomic unsigned spawned_threads; /* that still run */

/* Starts a joinable thread with all signals blocked. Returns 0 or an errno. */
int spawn_with_stack(pthread_t *thread, const char *name, size_t stack_bytes, void *(*run)(void *),
		     void *argument);

/* The same, for a thread that calls a runtime. `ulimit -s` is for the program's threads. */
static inline int agent_spawn(pthread_t *thread, const char *name, void *(*run)(void *),
			      void *argument)
{
	return spawn_with_stack(thread, name, 2 * MIB, run, argument);
}
