#include "fs/inspect/stacks/thread.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "fs/inspect/python/interpreter.h"
#include "fs/inspect/tracee.h"
#include "lib/abi/clock.h"
#include "lib/abi/limits.h"
#include "lib/base/memory.h"

#define SURVEY_PATIENCE_LEAST_NS (20 * NS_PER_MS)
/* Also how soon it is noticed that a library has taken another's place. */
#define SURVEY_PATIENCE_MOST_NS (5 * NS_PER_S)
#define READ_ATTEMPTS 3
#define PAUSED_COPY_BYTES (256 * KIB)
#define KERNEL_PATIENCE_NS (2 * NS_PER_MS)
#define WRITER_RESPITE_NS NS_PER_S
#define PROBE_RETRY_NS NS_PER_S
#define ALLOW_PROBES                                                                            \
	"allow perf_event_open, with `sysctl kernel.perf_event_paranoid=2`, or in a container " \
	"with --cap-add PERFMON"

/* The kernel has said no, and gives no reason. */
static void explain_denial(pid_t tid, struct failure *why)
{
	const long scope = proc_ptrace_scope();
	struct stat memory;

	if (!stat(proc_path(tid, "mem").text, &memory) && memory.st_uid != geteuid())
		failure_set(why,
			    "the process is not dumpable or has changed its user, so only root may "
			    "read its stacks; have it call prctl(PR_SET_DUMPABLE, 1)");
	else if (scope >= 3)
		failure_set(
			why,
			"kernel.yama.ptrace_scope is 3, which forbids reading stacks until a reboot");
	else if (scope > 0)
		failure_set(
			why,
			"kernel.yama.ptrace_scope is %ld, which forbids reading stacks; have root "
			"run `sysctl kernel.yama.ptrace_scope=0`%s",
			scope,
			scope == 1 ? ", or have the program call prctl(PR_SET_PTRACER, "
				     "PR_SET_PTRACER_ANY)"
				   : "");
	else
		failure_set(
			why,
			"the kernel forbids reading its stacks: it is not dumpable, or has "
			"capabilities that gputrace lacks, or a security module is in the way; run "
			"the daemon with CAP_SYS_PTRACE (in a container, --cap-add SYS_PTRACE)");
}

static uint64_t python_inode(const struct program *program)
{
	const struct mapping *head =
		mapping_at(&program->space.mappings, python_interpreter(program->python)->start);

	return head ? head->inode : 0;
}

/* After an exec, or when the thread through which it was read has ended. */
static bool has_lost_python(const struct program *program)
{
	return python_inode(program) != program->python_inode ||
	       proc_has_ended(python_interpreter(program->python)->pid);
}

static void open_python(struct program *program)
{
	struct failure why;
	const int error =
		python_open(program->space.pid, &program->space.mappings, &program->python, &why);

	program->knows_python_threads = false;
	if (!error)
		program->python_inode = python_inode(program);
	else if (error != -ENOENT)
		program->problem = why;
}

int program_survey(struct program *program, pid_t tid)
{
	const pid_t reader = proc_has_ended(program->pid) ? tid : program->pid;
	const size_t old_count = program->space.mappings.count;
	const int error = space_survey(&program->space, reader);
	bool has_changed = program->space.mappings.count != old_count;

	program->surveyed_ns = monotonic_ns();
	program->patience_ns = has_changed
				       ? SURVEY_PATIENCE_LEAST_NS
				       : clamp(2 * program->patience_ns, SURVEY_PATIENCE_LEAST_NS,
					       SURVEY_PATIENCE_MOST_NS);
	if (error == -ESRCH)
		return error;
	if (error == -EACCES || error == -EPERM)
		explain_denial(reader, &program->problem);
	else if (error)
		failure_set(&program->problem, "its memory cannot be opened: %s", strerror(-error));
	if (program->python && has_lost_python(program)) {
		python_close(program->python);
		program->python = NULL;
		program->python_closings++;
		has_changed = true;
	}
	if (!error && !program->python && has_changed)
		open_python(program);
	return error;
}

void program_close(struct program *program)
{
	python_close(program->python);
	space_close(&program->space);
}

static int open_task_file(pid_t pid, pid_t tid, const char *name)
{
	char file[40];

	snprintf(file, sizeof(file), "task/%d/%s", tid, name);
	return open(proc_path(pid, file).text, O_RDONLY | O_CLOEXEC);
}

void thread_open(struct thread *thread, pid_t pid, pid_t tid)
{
	*thread = (struct thread){tid, open_task_file(pid, tid, "schedstat"),
				  .call_fd = open_task_file(pid, tid, "syscall")};
}

void thread_close(struct thread *thread)
{
	if (thread->schedule_fd >= 0)
		close(thread->schedule_fd);
	if (thread->call_fd >= 0)
		close(thread->call_fd);
	probe_close(&thread->probe);
	free(thread->python);
}

const struct python_stack *thread_python(const struct thread *thread, const struct program *program)
{
	return program->python && thread->python_closings == program->python_closings
		       ? thread->python
		       : NULL;
}

#define LINE_BYTES 256

/* Returns 0 or -errno. */
static int read_line(int fd, char line[static LINE_BYTES])
{
	const ssize_t size = pread(fd, line, LINE_BYTES - 1, 0);

	line[MAX(size, 0)] = '\0';
	return size < 0 ? -errno : 0;
}

static struct schedule read_schedule(const struct thread *thread)
{
	char line[LINE_BYTES], *at = line;
	struct schedule schedule;

	read_line(thread->schedule_fd, line);
	schedule.run_ns = strtoll(at, &at, 10);
	strtoll(at, &at, 10);
	schedule.turns = strtoull(at, &at, 10);
	return schedule;
}

/* False if it says "running". */
static bool parse_call(char *line, struct system_call *call, struct machine_state *state)
{
	char *at = system_call_parse(line, call);

	*state = (struct machine_state){0};
	state_set(state, REGISTER_SP, strtoull(at, &at, 16));
	state->pc = strtoull(at, &at, 16);
	return at != line;
}

void thread_unwind(const struct thread *thread, struct program *program, const struct shot *shot,
		   struct native_stack *stack)
{
	const int64_t age_ns = monotonic_ns() - program->surveyed_ns;

	if (age_ns >= SURVEY_PATIENCE_MOST_NS)
		program_survey(program, thread->tid);
	if (program->space.pid != program->pid)
		program->space.pid = thread->tid;
	program->space.has_missed = false;
	unwind(&program->space, &shot->state, shot->copy, stack);
	if (program->space.has_missed && age_ns >= program->patience_ns) {
		program_survey(program, thread->tid);
		unwind(&program->space, &shot->state, shot->copy, stack);
	}
}

static void find_python_threads(struct program *program)
{
	if (program->python && !program->knows_python_threads)
		python_find_threads(program->python);
	program->knows_python_threads = true;
}

static void read_python(struct thread *thread, struct program *program, bool is_stopped)
{
	if (!program->python)
		return;
	if (!thread->python)
		thread->python = must_calloc(1, sizeof(*thread->python));
	find_python_threads(program);
	python_read(program->python, thread->tid, is_stopped, thread->python);
	thread->python_closings = program->python_closings;
}

/* All that can be slow is done before or after the pause. Returns 0 or -errno. */
static int take_in_pause(struct thread *thread, struct program *program, struct native_stack *stack)
{
	static uint8_t bytes[PAUSED_COPY_BYTES];
	struct space *space = &program->space;
	struct tracee tracee;
	struct machine_state state = {0};

	/* Its first reading of a stack's code objects is its slowest. */
	if (!thread->python)
		read_python(thread, program, false);
	find_python_threads(program);

	const int error = tracee_stop(&tracee, thread->tid, thread->tid, space->memory);

	/* A suspended thread has given its registers too, and stays as it is. */
	if (error && error != -EAGAIN)
		return error;
	arch_state_of_tracee(&tracee.general, &state);

	const uint64_t sp = state.values[REGISTER_SP];
	const size_t size =
		space_read(space, sp, bytes, MIN(sizeof(bytes), space_room_above(space, sp)));

	read_python(thread, program, true);
	if (!error)
		tracee_release(&tracee);
	thread_unwind(thread, program,
		      &(struct shot){.state = state, .copy = {bytes, .size = size}}, stack);
	return 0;
}

/* The kernel takes these up again by itself, with the time that is left. */
static bool resumes_unseen(long number)
{
	static const long calls[] = {
		SYS_futex,    SYS_nanosleep, SYS_clock_nanosleep, SYS_restart_syscall, SYS_ppoll,
		SYS_pselect6, SYS_wait4,     SYS_waitid,	  SYS_rt_sigsuspend,
#ifdef SYS_poll
		SYS_poll,     SYS_select,    SYS_pause,
#endif
	};

	for (size_t i = 0; i < COUNT_OF(calls); i++)
		if (calls[i] == number)
			return true;
	return number < 0;
}

/*
 * The kernel turns a probe off a moment after it has given its shot, and so may undo the next
 * arming. Only the silence of a new probe shows that the thread is where it may not look.
 */
static enum look look_at_awaited(struct thread *thread)
{
	if (thread->schedule.run_ns - thread->armed_run_ns < KERNEL_PATIENCE_NS ||
	    probe_has_shot(&thread->probe))
		return LOOK_AWAITED;
	thread->armed_run_ns = thread->schedule.run_ns;
	if (thread->has_new_probe)
		return LOOK_IN_KERNEL;
	probe_close(&thread->probe);
	thread->is_awaited = thread->has_new_probe = !probe_open(&thread->probe, thread->tid);
	if (thread->is_awaited)
		probe_arm(&thread->probe);
	return LOOK_AWAITED;
}

static enum look look_at_running(struct thread *thread, struct program *program,
				 struct native_stack *stack)
{
	struct probe *probe = &thread->probe;
	const int64_t now = monotonic_ns();
	struct shot stale;

	if (!probe->ring &&
	    (!thread->probe_refused_ns || now - thread->probe_refused_ns > PROBE_RETRY_NS) &&
	    probe_open(probe, thread->tid))
		thread->probe_refused_ns = now;
	if (probe->ring) {
		if (thread->is_awaited)
			return look_at_awaited(thread);
		probe_take(probe, &stale); /* asked for just before the thread blocked */
		probe_arm(probe);
		thread->is_awaited = true;
		thread->has_new_probe = false;
		thread->armed_run_ns = thread->schedule.run_ns;
		read_python(thread, program, false);
		return LOOK_AWAITED;
	}

	const int error = thread->wrote_ns && now - thread->wrote_ns < WRITER_RESPITE_NS
				  ? -EBUSY
				  : take_in_pause(thread, program, stack);

	if (!error || error == -ESRCH)
		return error ? LOOK_GONE : LOOK_RUNNING;
	if (error == -EBUSY)
		failure_set(
			&program->problem,
			"a thread that runs was not paused, which could have cut its I/O short; " ALLOW_PROBES);
	else if (proc_number(thread->tid, "TracerPid"))
		failure_set(
			&program->problem,
			"a thread that runs cannot be paused, as a debugger or another tracer has "
			"it; detach that, or " ALLOW_PROBES);
	else
		failure_set(&program->problem,
			    "a thread that runs cannot be paused (%s); " ALLOW_PROBES,
			    strerror(-error));
	return LOOK_REFUSED;
}

/* Whether it has stayed blocked since its schedule and then `line` were read. */
static bool has_stayed(const struct thread *thread, const char *line)
{
	char again[LINE_BYTES];

	if (thread->schedule.turns)
		return read_schedule(thread).turns == thread->schedule.turns;
	return !read_line(thread->call_fd, again) && !strcmp(line, again);
}

static enum look explain_unread_call(const struct thread *thread, struct program *program,
				     int error)
{
	if (error == -ESRCH || proc_has_ended(thread->tid))
		return LOOK_GONE;
	if (error == -EBADF && access(proc_path(thread->tid, "syscall").text, F_OK))
		failure_set(&program->problem,
			    "this kernel does not show where a thread is blocked");
	else
		explain_denial(thread->tid, &program->problem);
	return LOOK_REFUSED;
}

/* It may have blocked in a library that was loaded since that survey. */
static bool deserves_second_look(const struct thread *thread, const struct program *program)
{
	return thread->lacking_survey_ns &&
	       (thread->lacking_survey_ns != program->surveyed_ns ||
		monotonic_ns() - program->surveyed_ns >= program->patience_ns);
}

enum look thread_look(struct thread *thread, struct program *program, struct native_stack *stack)
{
	const uint64_t settled_turns = thread->is_settled && !deserves_second_look(thread, program)
					       ? thread->schedule.turns
					       : 0;
	const uint64_t paused_sp = thread->paused_sp;
	char line[LINE_BYTES];
	struct system_call call;
	struct machine_state state;

	thread->is_settled = false;
	thread->paused_sp = 0;
	for (int attempt = 0; attempt < READ_ATTEMPTS; attempt++) {
		thread->schedule = read_schedule(thread);
		if (settled_turns && thread->schedule.turns == settled_turns) {
			thread->is_settled = true;
			return LOOK_UNCHANGED;
		}

		const int error = read_line(thread->call_fd, line);

		if (error)
			return explain_unread_call(thread, program, error);
		if (!parse_call(line, &call, &state))
			break;
		if (!state.pc) /* it has ended, or is the kernel's own */
			return LOOK_GONE;
		/* Our own pause has given it two turns, and must not lead to another. */
		if (settled_turns && state.values[REGISTER_SP] == paused_sp &&
		    thread->schedule.turns <= settled_turns + 2) {
			thread->is_settled = true;
			return LOOK_UNCHANGED;
		}
		if (could_come_back_short(&call))
			thread->wrote_ns = monotonic_ns();
		thread_unwind(thread, program, &(struct shot){.state = state}, stack);
		read_python(thread, program, true);
		if (!has_stayed(thread, line))
			continue;
		if (stack->end == END_LACKS_REGISTER && resumes_unseen(call.number) &&
		    !take_in_pause(thread, program, stack))
			thread->paused_sp = state.values[REGISTER_SP];
		thread->lacking_survey_ns = program->space.has_missed ? program->surveyed_ns : 0;
		thread->is_settled = true;
		thread->is_awaited = false;
		return LOOK_BLOCKED;
	}
	return look_at_running(thread, program, stack);
}

bool thread_collect(struct thread *thread, struct program *program, struct native_stack *stack)
{
	struct shot shot;

	if (!thread->is_awaited || !probe_take(&thread->probe, &shot))
		return false;
	thread->is_awaited = false;
	thread_unwind(thread, program, &shot, stack);
	return true;
}
