#include "fs/inspect/tracee.h"

#include <elf.h>
#include <errno.h>
#include <signal.h>
#include <sys/ptrace.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>

#include "lib/abi/clock.h"

#define SYSTEM_CALL_STOP (SIGTRAP | 0x80)

int tracee_get(pid_t tid, unsigned set, void *bytes, size_t *size)
{
	struct iovec place = {bytes, *size};

	if (ptrace(PTRACE_GETREGSET, tid, (uintptr_t)set, &place))
		return -errno;
	*size = place.iov_len;
	return 0;
}

int tracee_set(pid_t tid, unsigned set, const void *bytes, size_t size)
{
	struct iovec place = {(void *)bytes, size};

	return ptrace(PTRACE_SETREGSET, tid, (uintptr_t)set, &place) ? -errno : 0;
}

int tracee_get_general(pid_t tid, registers *general)
{
	size_t size = sizeof(*general);

	return tracee_get(tid, NT_PRSTATUS, general, &size);
}

static bool is_fault(pid_t tid, int signal)
{
	siginfo_t details;

	return (signal == SIGSEGV || signal == SIGBUS || signal == SIGILL || signal == SIGSYS) &&
	       !ptrace(PTRACE_GETSIGINFO, tid, NULL, &details) && details.si_code > 0;
}

int tracee_wait(pid_t tid, int resume, bool catches_faults)
{
	int status;

	while (waitpid(tid, &status, __WALL) == tid && WIFSTOPPED(status)) {
		const int signal = WSTOPSIG(status), event = status >> 16;

		if (event == PTRACE_EVENT_EXIT) {
			ptrace(PTRACE_DETACH, tid, NULL, NULL);
			break;
		}
		if (event == PTRACE_EVENT_STOP)
			return signal == SIGTRAP ? TRACEE_STOPPED : TRACEE_SUSPENDED;
		if (signal == SYSTEM_CALL_STOP)
			return TRACEE_IN_SYSTEM_CALL;
		if (catches_faults && is_fault(tid, signal))
			return TRACEE_FAULTED;
		ptrace((enum __ptrace_request)resume, tid, NULL, (uintptr_t)signal);
	}
	return -ESRCH;
}

bool could_come_back_short(const struct system_call *call)
{
	switch (call->number) {
	case SYS_write:
	case SYS_writev:
	case SYS_sendto:
	case SYS_sendmsg:
	case SYS_sendfile:
		return true;
	case SYS_recvfrom:
		return call->arguments[3] & MSG_WAITALL;
	case SYS_recvmsg:
		return call->arguments[2] & MSG_WAITALL;
	default:
		return false;
	}
}

static int take_hold(struct tracee *tracee, const struct system_call *before, int memory)
{
	const int event = tracee_wait(tracee->tid, PTRACE_CONT, false);

	if (event < 0 || tracee_get_general(tracee->tid, &tracee->general))
		return -ESRCH;
	if (event == TRACEE_SUSPENDED)
		return -EAGAIN;
	if (!arch_undo_interruption(&tracee->general, before, memory))
		return 0;
	return tracee_set(tracee->tid, NT_PRSTATUS, &tracee->general, sizeof(tracee->general));
}

int tracee_stop(struct tracee *tracee, pid_t pid, pid_t tid, int memory)
{
	const uintptr_t options = PTRACE_O_TRACESYSGOOD | PTRACE_O_TRACEEXIT;
	const struct system_call before = proc_system_call(pid, tid);
	const char state = proc_state(tid);

	tracee->tid = tid;
	if (!state || state == 'Z')
		return -ESRCH;
	if (state == 'D' || could_come_back_short(&before))
		return -EBUSY;
	tracee->stopped_at_ns = monotonic_ns();
	if (ptrace(PTRACE_SEIZE, tid, NULL, options) || ptrace(PTRACE_INTERRUPT, tid, NULL, NULL))
		return -errno;

	const int error = take_hold(tracee, &before, memory);

	if (error)
		tracee_release(tracee);
	return error;
}

void tracee_release(const struct tracee *tracee)
{
	ptrace(PTRACE_DETACH, tracee->tid, NULL, NULL);
}
