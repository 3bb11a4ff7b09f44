/* Stopping one thread of another process, and its registers. Errors are -errno. */
#pragma once

#include "fs/inspect/arch.h"

struct tracee {
	pid_t tid;
	registers general;
	int64_t stopped_at_ns;
};

/* A stop ends these early with what they have moved so far, which not every program expects. */
bool could_come_back_short(const struct system_call *call);

/*
 * Stops a thread so that it will not notice. -EBUSY if it would, as in a write that could come
 * back short, or if it cannot be stopped now; -EAGAIN, with its registers, if its process is
 * suspended.
 */
int tracee_stop(struct tracee *tracee, pid_t pid, pid_t tid, int memory);
void tracee_release(const struct tracee *tracee);

enum tracee_event {
	TRACEE_STOPPED,	  /* by PTRACE_INTERRUPT */
	TRACEE_SUSPENDED, /* by SIGSTOP or its kin */
	TRACEE_IN_SYSTEM_CALL,
	TRACEE_FAULTED, /* resuming it with no signal discards the fault */
};

/* Returns the next event, or -ESRCH. Signals are passed on, with the ptrace request `resume`. */
int tracee_wait(pid_t tid, int resume, bool catches_faults);

/* A register set, by its NT_ number. `size` goes in as the room, and comes out as the size. */
int tracee_get(pid_t tid, unsigned set, void *bytes, size_t *size);
int tracee_set(pid_t tid, unsigned set, const void *bytes, size_t size);
int tracee_get_general(pid_t tid, registers *general);
