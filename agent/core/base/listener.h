/*
 * How the core calls the folders above it. The linker gathers the listeners, so that they are
 * there even for a program that joins before the agent's constructors have run.
 */
#pragma once

#include "agent/core/base/state.h"

struct agent_thread;

/* Every member may be NULL. */
struct agent_listener {
	/*
	 * On the link thread: after each change of settings, before the command that made it
	 * returns; after a release; and at least once a second. It must not block, allocate, use
	 * descriptors or start threads. Returns the ns after which it wants to run again.
	 */
	int64_t (*tick)(void);
	void (*thread_ends)(struct agent_thread *thread); /* on that thread, if it is traced */
	void (*forked)(void);				  /* in the child */
	/* The program is about to call kill, or the like. It may be in a signal handler. */
	void (*sends_signal)(pid_t to, int number);
};

/* The alignment keeps the compiler from leaving gaps between them. */
#define AGENT_LISTENER                              \
	static const struct agent_listener listener \
		__attribute__((used, aligned(8), section("agent_listeners")))

extern AGENT_LOCAL const struct agent_listener listeners[] __asm__("__start_agent_listeners");
extern AGENT_LOCAL const struct agent_listener listeners_end[] __asm__("__stop_agent_listeners");
