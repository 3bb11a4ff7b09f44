/*
 * Making calls on a stopped thread of another process.
 *
 * Each call returns into a signal frame that holds the thread's whole state. We catch it there and
 * restore it ourselves, which also resumes a sleep with the time that it had left. But if we are
 * killed at any moment, the thread restores itself.
 */
#pragma once

#include "fs/attach/borrow/arch.h"

struct loan {
	/* The caller sets these. The addresses are those of the architecture's machine code. */
	struct tracee tracee;
	int memory;
	uint64_t system_call_code;
	uint64_t sigreturn_code;

	struct thread_state state;
	struct signal_frame frame;
};

/* Each returns -errno if it fails; -EFAULT if the thread faulted, which it will not notice. */
int borrow_begin(struct loan *loan);
int64_t borrow_system_call(struct loan *loan, const struct system_call *call);
int borrow_call(struct loan *loan, uint64_t function, uint64_t argument);

/* Restores the thread and lets it go. Only after borrow_begin has succeeded. */
void borrow_end(struct loan *loan);
