/* Giving each thread a slot in the page. It keeps it until it ends, across detach and attach. */
#pragma once

#include "agent/core/emit.h"

extern AGENT_LOCAL _Thread_local struct agent_thread agent_self;

struct agent_thread *agent_thread_slow(void);

/*
 * The calling thread, or NULL if it is not traced. The first call joins the session, so make it
 * only once the program really uses a runtime.
 */
AGENT_INLINE struct agent_thread *agent_thread(void)
{
	if (caa_unlikely(agent_self.epoch !=
			 atomic_load_explicit(&agent_epoch, memory_order_relaxed)))
		return agent_thread_slow();
	return agent_self.is_traced ? &agent_self : NULL;
}

/*
 * A lane is a slot and a ring that belong to no thread. A queue's device work is collected by
 * whichever thread finds it done, and stays in order only if all of it goes through one ring.
 * `lane` is static and starts zeroed, and the caller's own lock keeps two threads from using it at
 * once. It never joins a session: NULL unless the process is traced.
 */
struct agent_thread *agent_lane(struct agent_thread *lane);

/*
 * For attach: the slot of a thread that has not yet been through a hook, or NULL. The thread
 * takes it over, and clears it, at its first.
 */
struct shared_thread *agent_slot_for(uint32_t tid);

/* Has the core notice when the calling thread ends. */
void watch_for_ending(void);
void threads_forked(void);
