/* How a runtime's folder takes part in the agent's life. */
#pragma once

#include <errno.h>
#include <pthread.h>

#include "agent/core/agent.h"

#define AGENT_POLL_NS (50 * NS_PER_MS)

/* Every member may be NULL. */
struct agent_runtime {
	/*
	 * `apply` and `poll` run on the agent's worker thread, which exists only in a process that
	 * has joined and has a runtime with either. `apply` runs at first and after each change of
	 * settings, with the sources now recorded; `start` and `stop` wait for it. `poll` runs
	 * every AGENT_POLL_NS. Both may emit through agent_thread().
	 */
	void (*apply)(uint32_t sources);
	void (*poll)(void);
	/*
	 * The process exits. Runs once, before the exit handlers that predate the registration; but
	 * not if a last `apply` gets stuck.
	 */
	void (*finish)(void);
	/*
	 * In a fork's child, which is still single-threaded: drop the parent's locks and work.
	 * The child keeps the registration, but no `apply`, `poll` or `finish` runs there until it
	 * calls agent_add_runtime again.
	 */
	void (*forked)(void);
	/* The session has let go of the process; `apply(0)` has run. It must not use descriptors.
	 */
	void (*released)(void);
	/* gputrace_subscribe has raised agent_launch_subscribers; on its thread, with no lock held.
	 */
	void (*subscribed)(void);
	/* The name of one of this runtime's kernel handles, or NULL. It must not follow a stray. */
	const char *(*kernel_name)(const void *handle);
};

/* Registers a runtime; again is harmless. It does not join the session. */
void agent_add_runtime(const struct agent_runtime *runtime);

/* Notes for `status` that the program uses this API. */
void agent_saw_api(enum api api);

/*
 * False in a program's .preinit_array. A dlopen there would start the C library without its
 * arguments and environment. Sanitizers get here as they start, so it calls nothing.
 */
#define AGENT_LIBC_HAS_STARTED (*program_invocation_name != '\0')

/* False under GPUTRACE_DISABLE=1. It does not join the session. */
bool agent_enabled(void);

/* Whether the agent came into a process that was already running. */
bool agent_was_attached(void);

/* What a runtime knows better than the launcher's variables. Both outlive a detach. */
void agent_set_rank(int32_t rank, int32_t world_size);
void agent_set_status(enum page_status_flag flag, bool value);
int32_t agent_rank(void);

/* Starts or stops the whole session, and returns once that is done or the daemon is silent. */
void agent_set_recording(bool records);

/* Starts a joinable thread of the agent's own, with all signals blocked. Returns 0 or an errno. */
int agent_spawn(pthread_t *thread, const char *name, void *(*run)(void *), void *argument);

/*
 * For attach: the slot of a thread that has not yet been through a hook, or NULL. The thread
 * takes it over, and clears it, at its first.
 */
struct shared_thread *agent_slot_for(uint32_t tid);

/*
 * For attach: joins `session` through the daemon at `socket_path`, whatever the environment says.
 * Returns 0, -EALREADY if the process is traced, or the -errno of what failed.
 */
int agent_join_attached(const char *socket_path, const char *session);
