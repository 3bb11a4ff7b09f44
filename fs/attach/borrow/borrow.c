#include "fs/attach/borrow/borrow.h"

#include <elf.h>
#include <errno.h>
#include <signal.h>
#include <string.h>
#include <sys/ptrace.h>

#include "lib/base/io.h"
#include "lib/base/memory.h"

#define SIGNAL_BIT(signal) (UINT64_C(1) << ((signal)-1))
/* The kernel would take away the program's handler for one of these that came while blocked. */
#define FAULTS (SIGNAL_BIT(SIGSEGV) | SIGNAL_BIT(SIGBUS) | SIGNAL_BIT(SIGILL) | SIGNAL_BIT(SIGSYS))

/* Another thread's setuid waits until every thread has taken this one. */
#define SET_IDS_SIGNAL SIGNAL_BIT(33)

static int set_signal_mask(pid_t tid, uint64_t mask)
{
	return ptrace(PTRACE_SETSIGMASK, tid, sizeof(mask), &mask) ? -errno : 0;
}

static int save_state(const struct tracee *tracee, struct thread_state *state)
{
	int error = -EINVAL;

	state->general = tracee->general;
	if (ptrace(PTRACE_GETSIGMASK, tracee->tid, sizeof(state->signal_mask), &state->signal_mask))
		return -errno;
	for (size_t i = 0; i < COUNT_OF(architecture.vector_sets) && error; i++) {
		state->vector_set = architecture.vector_sets[i];
		state->vector_bytes = sizeof(state->vectors);
		error = tracee_get(tracee->tid, state->vector_set, state->vectors,
				   &state->vector_bytes);
	}
	return !error && state->vector_bytes == sizeof(state->vectors) ? -EOVERFLOW : error;
}

int borrow_begin(struct loan *loan)
{
	struct signal_frame *frame = &loan->frame;
	const int error = save_state(&loan->tracee, &loan->state);

	if (error)
		return error;
	memset(frame, 0, sizeof(*frame));
	frame->sigreturn = loan->sigreturn_code;
	arch_build_frame(frame, &loan->state, loan->tracee.tid);
	return write_all_at(loan->memory, frame->bytes, frame->size, frame->address);
}

/* A signal handler returns by the same code, but from further down the stack. */
static bool has_returned(const struct loan *loan, const registers *general)
{
	return arch_pc(general) == loan->frame.sigreturn + architecture.sigreturn.size &&
	       arch_sp(general) >= loan->frame.address;
}

/* Only from this kind of stop does the kernel go on to restart the call in restored registers. */
static int stop_before_sigreturn(const struct loan *loan, registers *general)
{
	const pid_t tid = loan->tracee.tid;

	if (arch_put_off_sigreturn(tid, general, &loan->frame) ||
	    ptrace(PTRACE_INTERRUPT, tid, NULL, NULL) || ptrace(PTRACE_CONT, tid, NULL, NULL))
		return -ESRCH;
	return tracee_wait(tid, PTRACE_CONT, false) < 0 ? -ESRCH : 0;
}

/* Returns the result of the last system call that it made. */
static int64_t run_from(const struct loan *loan, registers *general)
{
	const pid_t tid = loan->tracee.tid;
	int64_t result = 0;

	/* In this order, so that the frame undoes the mask. New threads inherit it. */
	if (tracee_set(tid, NT_PRSTATUS, general, sizeof(*general)) ||
	    set_signal_mask(tid, ~(FAULTS | SET_IDS_SIGNAL) | loan->state.signal_mask))
		return -ESRCH;
	while (!ptrace(PTRACE_SYSCALL, tid, NULL, NULL)) {
		const int event = tracee_wait(tid, PTRACE_SYSCALL, true);

		if (event == TRACEE_FAULTED)
			return -EFAULT;
		if (event < 0 || tracee_get_general(tid, general))
			break;
		if (event != TRACEE_IN_SYSTEM_CALL)
			continue;
		if (has_returned(loan, general))
			return stop_before_sigreturn(loan, general) ? -ESRCH : result;
		result = (int64_t)arch_result(general);
	}
	return -ESRCH;
}

int64_t borrow_system_call(struct loan *loan, const struct system_call *call)
{
	registers general = loan->state.general;

	arch_call_system(&general, &loan->frame, loan->system_call_code, call);
	return run_from(loan, &general);
}

int borrow_call(struct loan *loan, uint64_t function, uint64_t argument)
{
	registers general = loan->state.general;

	arch_call_function(&general, &loan->frame, function, argument);

	const int64_t result = run_from(loan, &general);

	return result == -ESRCH || result == -EFAULT ? (int)result : 0;
}

void borrow_end(struct loan *loan)
{
	const struct thread_state *state = &loan->state;
	const pid_t tid = loan->tracee.tid;

	/* The general registers go last: until then, the thread is still bound for the frame. */
	if (!tracee_set(tid, state->vector_set, state->vectors, state->vector_bytes) &&
	    !set_signal_mask(tid, state->signal_mask))
		tracee_set(tid, NT_PRSTATUS, &state->general, sizeof(state->general));
	tracee_release(&loan->tracee);
}
