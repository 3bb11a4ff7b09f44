#include "fs/attach/safe_point.h"

#include <errno.h>
#include <linux/futex.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "fs/attach/news.h"
#include "fs/attach/refusals.h"
#include "lib/abi/clock.h"
#include "lib/abi/limits.h"
#include "lib/base/memory.h"

#define SEARCH_NS (5 * NS_PER_S)
#define RESTUDY_NS (500 * NS_PER_MS)
#define RETRY_US 500
#define STACK_ROOM (48 * KIB)
#define LOCK_IS_CONTENDED 2 /* what the C library's own locks sleep on */

#define NOT_UNWOUND "on a stack that cannot be unwound"

struct search {
	const struct target *target;
	struct tracee *tracee;
	const char *danger;
	bool has_restudied;
};

enum waiting {
	NOT_WAITING,
	WAITING_FOR_THREAD, /* as an allocator may, with its locks held */
	WAITING_FOR_EVENT,
};

/* The C library makes none of these while it holds a lock that pthread_create needs. */
static const long event_waits[] = {
	SYS_nanosleep,	  SYS_clock_nanosleep, SYS_restart_syscall, SYS_ppoll,	  SYS_pselect6,
	SYS_epoll_pwait,  SYS_rt_sigsuspend,   SYS_rt_sigtimedwait, SYS_wait4,	  SYS_waitid,
	SYS_accept,	  SYS_accept4,	       SYS_connect,	    SYS_recvfrom, SYS_recvmsg,
	SYS_msgrcv,	  SYS_semop,	       SYS_semtimedop,	    SYS_flock,	  SYS_fcntl,
	SYS_ioctl,	  SYS_io_getevents,    SYS_mq_timedreceive,
#ifdef SYS_epoll_pwait2
	SYS_epoll_pwait2,
#endif
#ifdef SYS_poll
	SYS_poll,	  SYS_select,	       SYS_epoll_wait,	    SYS_pause,
#endif
};

/* A program's mutex sleeps as malloc's does, so only the function on the stack tells them apart. */
static bool waits_for_own_lock(const struct target *target, const struct system_call *call,
			       const struct stack *stack)
{
	if ((call->arguments[1] & (uint32_t)FUTEX_CMD_MASK) != FUTEX_WAIT ||
	    (uint32_t)call->arguments[2] != LOCK_IS_CONTENDED)
		return false;
	for (size_t i = 0; i < stack->depth && i < 2; i++)
		if (name_matches(target_function_name(target, stack->pcs[i]),
				 "*pthread_mutex_*lock*|syscall"))
			return false;
	return true;
}

static enum waiting waiting_of(const struct target *target, const struct tracee *tracee,
			       const struct stack *stack)
{
	const struct system_call call = arch_system_call(&tracee->general, target->memory);

	for (size_t i = 0; i < COUNT_OF(event_waits); i++)
		if (call.number == event_waits[i])
			return WAITING_FOR_EVENT;
	/* malloc opens and reads files in /proc, but those never block. */
	if (call.was_blocked &&
	    (call.number == SYS_read || call.number == SYS_readv || call.number == SYS_openat))
		return WAITING_FOR_EVENT;
	if (call.number == SYS_sched_yield || (call.number == SYS_futex && call.was_blocked &&
					       !waits_for_own_lock(target, &call, stack)))
		return WAITING_FOR_THREAD;
	return NOT_WAITING;
}

/* The index of the first frame from `index` on that is, or is not, in the C library. */
static size_t next_frame(const struct target *target, const struct stack *stack, size_t index,
			 bool in_c_library)
{
	while (index < stack->depth &&
	       (target_code_at(target, stack->pcs[index]) == CODE_C_LIBRARY) != in_c_library)
		index++;
	return index;
}

/*
 * An allocator may hold its lock while it calls another library. But a file that also has the
 * thread's first function is the program itself, and counts only while its code is innermost.
 */
static bool is_in_allocator(const struct target *target, const struct stack *stack, size_t program,
			    size_t start)
{
	const struct mapping *outermost = mapping_at(&target->mappings, stack->pcs[start - 1]);

	for (size_t i = program; i < start; i++)
		if (target_code_at(target, stack->pcs[i]) == CODE_ALLOCATOR &&
		    (i == program || mapping_at(&target->mappings, stack->pcs[i]) != outermost))
			return true;
	return false;
}

/*
 * A safe stack reads, from the innermost frame: the C library, only if it waits; the program; the
 * C library starting the thread; and perhaps _start. Any more is a callback or a signal handler.
 * Each function returns what makes the place unsafe, or NULL.
 */
static const char *danger_in_calls(const struct target *target, const struct tracee *tracee,
				   const struct stack *stack)
{
	const size_t program = next_frame(target, stack, 0, false);
	const size_t start = next_frame(target, stack, program, true);
	const size_t rest = next_frame(target, stack, start, false);
	const enum waiting waiting = waiting_of(target, tracee, stack);

	for (size_t i = 0; i < stack->depth; i++)
		if (target_code_at(target, stack->pcs[i]) == CODE_LOADER)
			return "in the dynamic loader";
	if (program == stack->depth || (program > 0 && waiting == NOT_WAITING))
		return "in malloc or another part of the C library";
	if (waiting != WAITING_FOR_EVENT && is_in_allocator(target, stack, program, start))
		return "in a file that has its own malloc";
	if (stack->depth - rest > 1)
		return "in a signal handler or a callback from the C library";
	return NULL;
}

/*
 * Code that cannot be unwound may be from a library that is just being loaded. So on the main
 * stack it passes only once the libraries have been read again. A coroutine's room is unknown.
 */
static const char *danger_on_stack(const struct search *search, const struct stack *stack)
{
	const struct target *target = search->target;
	const uint64_t sp = arch_sp(&search->tracee->general);
	const struct mapping *mapping = mapping_at(&target->mappings, sp);
	const bool is_whole =
		next_frame(target, stack, next_frame(target, stack, 0, false), true) < stack->depth;

	if (mapping && !strcmp(mapping->name, "[stack]")) /* it grows */
		return is_whole || search->has_restudied ? NULL : NOT_UNWOUND;
	if (!mapping || sp - mapping->start < STACK_ROOM)
		return "near the end of its stack";
	/* A thread's own stack ends in start_thread and clone. */
	if (stack->depth < 2 || next_frame(target, stack, stack->depth - 2, false) != stack->depth)
		return NOT_UNWOUND;
	return NULL;
}

/* -EBUSY, with the danger, if it is worth trying again. */
static int try_thread(struct search *search, pid_t tid)
{
	const struct target *target = search->target;
	const int error = tracee_stop(search->tracee, target->pid, tid, target->memory);
	struct stack stack;

	if (error == -EBUSY)
		search->danger = "in a system call that must not be interrupted";
	if (error == -ESRCH || (error == -EPERM && proc_has_ended(tid)))
		return -EBUSY; /* the thread is ending */
	if (error)
		return error;
	target_stack(target, tid, &stack);
	search->danger = danger_in_calls(target, search->tracee, &stack);
	if (!search->danger)
		search->danger = danger_on_stack(search, &stack);
	if (!search->danger)
		return 0;
	tracee_release(search->tracee);
	return -EBUSY;
}

static int try_each_thread(struct search *search)
{
	const pid_t pid = search->target->pid;
	const struct pid_list threads = proc_threads(pid);
	int error = threads.count && proc_state(pid) != 'Z' ? -EBUSY : -ESRCH;

	for (size_t i = 0; i < threads.count && error == -EBUSY; i++)
		error = try_thread(search, threads.pids[i]);
	free(threads.pids);
	return error;
}

int stop_at_safe_point(struct target *target, struct tracee *tracee, struct failure *why)
{
	const int64_t deadline = monotonic_ns() + SEARCH_NS;
	struct search search = {target, tracee, .danger = "out of ptrace's reach"};
	int64_t studied = monotonic_ns();
	int error;

	while ((error = try_each_thread(&search)) == -EBUSY) {
		if (monotonic_ns() > deadline || !news_is_awaited())
			return FAIL(
				why, EBUSY,
				"%s reached no safe point in %d s, and is unchanged: it stays %s; try again later, or start it with `gputrace launch`",
				target->label, (int)(SEARCH_NS / NS_PER_S), search.danger);
		usleep(RETRY_US);
		if (monotonic_ns() - studied < RESTUDY_NS)
			continue;
		error = target_study(target, why);
		if (error)
			return error;
		search.has_restudied = true;
		studied = monotonic_ns();
	}
	return error ? explain_lost_target(target, error, why) : 0;
}
