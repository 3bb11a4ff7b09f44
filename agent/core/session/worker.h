/* The registered runtimes, and the worker thread on which they do what cannot wait for a hook. */
#pragma once

#include "agent/core/base/state.h"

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
	/* The session has let go of the process, and `apply(0)` has run. On the link thread. */
	void (*released)(void);
	/* gputrace_subscribe has raised agent_launch_subscribers. No lock is held. */
	void (*subscribed)(void);
	/* The name of one of this runtime's kernel handles, or NULL. `handle` may be invalid. */
	const char *(*kernel_name)(const void *handle);
};

/* Registers a runtime; again is harmless. It does not join the session. */
void agent_add_runtime(const struct agent_runtime *runtime);

/* Each asks all of them. */
void runtimes_subscribed(void);
const char *runtimes_kernel_name(const void *handle);

/* Has the worker record what has completed. False if it is stuck. Fit for a signal handler. */
bool worker_collect(void);

void worker_start_if_needed(void); /* with state_lock */
void worker_note_main_ended(void);
void worker_stop(void); /* on the link thread; it also tells the runtimes of the release */
void worker_forked(void);
