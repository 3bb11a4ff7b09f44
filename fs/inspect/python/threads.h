/* Which of Python's thread states belong to which of the system's threads. */
#pragma once

#include "fs/inspect/python/interpreter.h"
#include "fs/inspect/python/remote.h"

/* Ids are as the target sees them, in its own PID namespace. */
struct thread_state {
	uint64_t address;
	pid_t noted_tid;   /* by Python, which has done so since 3.11 */
	pid_t pthread_tid; /* by the C library */
};

/* A zeroed one is empty. */
struct thread_states {
	struct thread_state *list; /* of all interpreters, the newest first */
	size_t count;
	struct trail trail;
};

void thread_states_find(struct thread_states *states, const struct interpreter *interpreter);
void thread_states_free(struct thread_states *states);

bool thread_state_is_of(const struct thread_state *state, pid_t tid, bool is_main_thread);
