/* The agent's own threads. */
#pragma once

#include "agent/core/base/state.h"

extern AGENT_LOCAL _Atomic unsigned spawned_threads; /* that still run */

/* Starts a joinable thread of the agent's own, with all signals blocked. Returns 0 or an errno. */
int agent_spawn(pthread_t *thread, const char *name, void *(*run)(void *), void *argument);
