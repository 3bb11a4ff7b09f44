#include "fs/attach/refusals.h"

#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <pwd.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "fs/inspect/identity.h"
#include "lib/abi/attach_mailbox.h"
#include "lib/base/io.h"
#include "lib/base/memory.h"

#define SHARED_PAGE "memfd:gputrace-page*"
#define OR_LAUNCH "start it with `gputrace launch`"

static void name_target(struct target *target, pid_t pid)
{
	*target = (struct target){.pid = pid, .memory = -1};
	snprintf(target->label, sizeof(target->label), "process %d (%.32s)", pid_for_caller(pid),
		 proc_field(pid, "Name").text);
}

/* The first of its real, effective and saved ids that is not `own`; else `own`. */
static unsigned other_id(pid_t pid, const char *key, unsigned own)
{
	struct proc_field ids = proc_field(pid, key);
	char *at = ids.text;
	unsigned id = own;

	for (int i = 0; i < 3 && id == own && *at; i++)
		id = (unsigned)strtoul(at, &at, 10);
	return id;
}

/* The kernel has said no, and gives no reason. */
static int explain_denial(const struct target *target, struct failure *why)
{
	const unsigned user = other_id(target->pid, "Uid", geteuid());
	const unsigned group = other_id(target->pid, "Gid", getegid());
	const long scope = proc_ptrace_scope();
	struct stat memory;

	if (scope >= 3)
		return FAIL(
			why, EPERM,
			"kernel.yama.ptrace_scope is %ld, which forbids every attach until a reboot; for %s, " OR_LAUNCH,
			scope, target->label);
	if (user != geteuid()) {
		const struct passwd *account = getpwuid(user);

		return FAIL(
			why, EPERM,
			"%s belongs to another user, %s (%u); attach as that user, or as root with CAP_SYS_PTRACE",
			target->label, account ? account->pw_name : "unnamed", user);
	}
	if (group != getegid())
		return FAIL(
			why, EPERM,
			"%s runs with group %u and you with %u; attach from that group, with sg or newgrp",
			target->label, group, getegid());
	if (!stat(proc_path(target->pid, "mem").text, &memory) && memory.st_uid != user)
		return FAIL(
			why, EPERM,
			"%s is not dumpable, so only root may trace it; attach as root, or " OR_LAUNCH,
			target->label);
	if (scope > 0)
		return FAIL(
			why, EPERM,
			"kernel.yama.ptrace_scope is %ld, which keeps you from tracing %s; attach as root, or have root run `sysctl kernel.yama.ptrace_scope=0`",
			scope, target->label);
	return FAIL(
		why, EPERM,
		"the kernel forbids tracing %s: it has capabilities that you lack, or seccomp or a security module is in the way; get CAP_SYS_PTRACE (in a container, --cap-add SYS_PTRACE), or " OR_LAUNCH,
		target->label);
}

static int check_tracers(const struct target *target, struct failure *why)
{
	const struct pid_list threads = proc_threads(target->pid);
	pid_t tracer = 0;

	for (size_t i = 0; i < threads.count && !tracer; i++)
		tracer = (pid_t)proc_number(threads.pids[i], "TracerPid");
	free(threads.pids);
	if (!tracer)
		return 0;
	return FAIL(
		why, EBUSY,
		"%s is already traced by process %d (%s), and can have one tracer; detach that first",
		target->label, pid_for_caller(tracer), proc_field(tracer, "Name").text);
}

static int explain_suspension(const struct target *target, struct failure *why)
{
	return FAIL(why, EAGAIN,
		    "%s is suspended, so it cannot load the agent; run `kill -CONT %d`",
		    target->label, pid_for_caller(target->pid));
}

int explain_lost_target(const struct target *target, int error, struct failure *why)
{
	if (error == -EAGAIN)
		return explain_suspension(target, why);
	if (error == -EPERM)
		return check_tracers(target, why) ? -EBUSY : explain_denial(target, why);
	if (error == -ESRCH || error == -ENODATA || proc_has_ended(target->pid))
		return FAIL(why, ESRCH, "%s ended, or ran another program, during the attach",
			    target->label);
	return FAIL(why, -error, "cannot borrow a thread of %s, which runs on: %s; " OR_LAUNCH,
		    target->label, strerror(-error));
}

static int check_life(const struct target *target, struct failure *why)
{
	if (proc_state(target->pid) != 'Z')
		return 0;
	if (proc_number(target->pid, "Threads") > 1)
		return FAIL(why, ENOTSUP,
			    "the main thread of %s has ended, which hides its memory; " OR_LAUNCH,
			    target->label);
	return FAIL(why, ESRCH, "%s has ended, and only waits for its parent to notice",
		    target->label);
}

int check_named_process(pid_t pid, pid_t as_given, struct failure *why)
{
	const pid_t process = (pid_t)proc_number(pid, "Tgid");
	struct target target;
	char byte;

	if (!process)
		return FAIL(
			why, ESRCH,
			"there is no process %d on this node; look it up with ps, on the node where the job runs",
			as_given);
	if (process != pid)
		return FAIL(why, EINVAL, "%d is a thread; attach to its process, %d", as_given,
			    pid_for_caller(process));
	name_target(&target, pid);
	if (pid == getppid())
		return FAIL(why, EINVAL, "%s is the daemon itself; give the job's PID",
			    target.label);

	const int error = check_life(&target, why);

	if (error || readlink(proc_path(pid, "exe").text, &byte, 1) > 0)
		return error;
	if (errno == ENOENT)
		return FAIL(why, EINVAL, "%s is part of the kernel; give the job's PID",
			    target.label);
	return explain_denial(&target, why);
}

static int check_program(const struct target *target, struct failure *why)
{
	const int fd = open(proc_path(target->pid, "exe").text, O_RDONLY | O_CLOEXEC);
	Elf64_Ehdr header;
	const bool has_header = fd >= 0 && !read_all_at(fd, &header, sizeof(header), 0);

	if (fd >= 0)
		close(fd);
	if (has_header && header.e_ident[EI_CLASS] == ELFCLASS32)
		return FAIL(
			why, ENOEXEC,
			"%s is a 32-bit program, and the agent is 64-bit; rebuild it for 64 bits",
			target->label);
	if (mapping_of_code(&target->mappings, "ld-musl*"))
		return FAIL(why, ENOEXEC,
			    "%s uses musl, and the agent needs glibc; rebuild it with that",
			    target->label);
	if (!mapping_of_code(&target->mappings, LOADER))
		return FAIL(
			why, ENOEXEC,
			"%s is statically linked, so it cannot load the agent; link it dynamically",
			target->label);
	if (strstr(proc_field(target->pid, "x86_Thread_features").text, "shstk"))
		return FAIL(
			why, ENOTSUP,
			"%s has a shadow stack, which a borrowed thread would violate; " OR_LAUNCH,
			target->label);
	if (proc_number(target->pid, "Seccomp") == 1)
		return FAIL(why, ENOTSUP,
			    "%s is in strict seccomp mode, where the agent would kill it",
			    target->label);
	return 0;
}

static bool stat_inside(const struct target *target, const char *path, struct stat *file)
{
	SCOPED char *inside = must_format("/proc/%d/root%s", target->pid, path);

	return !stat(inside, file);
}

static int check_view(const struct target *target, const struct attach_request *request,
		      struct failure *why)
{
	struct stat ours, theirs;

	if (!target_has_agent(target) && !stat_inside(target, request->agent, &theirs))
		return FAIL(
			why, ENOENT,
			"%s cannot see the agent at %s; if it is in a container, mount gputrace's folder there at the same path, or run gputrace inside it",
			target->label, request->agent);
	if (!stat(request->socket, &ours) &&
	    (!stat_inside(target, request->socket, &theirs) || ours.st_ino != theirs.st_ino ||
	     ours.st_dev != theirs.st_dev))
		return FAIL(
			why, ENOENT,
			"%s cannot see the daemon's socket, %s; set GPUTRACE_ROOT to a place that its container shares, or run gputrace inside it",
			target->label, request->socket);
	return 0;
}

static int check_membership(const struct target *target, struct failure *why)
{
	for (size_t i = 0; i < target->mappings.count; i++)
		if (name_matches(target->mappings.list[i].name, SHARED_PAGE))
			return FAIL(
				why, EALREADY,
				"%s is already traced by gputrace; `gputrace ls` lists the sessions, and `detach` or `exit` there frees it",
				target->label);
	return 0;
}

int open_target(struct target *target, pid_t pid, const struct attach_request *request,
		struct failure *why)
{
	name_target(target, pid);

	int error = check_life(target, why);

	if (error)
		return error;
	/* The kernel checks this as it does ptrace itself. */
	target->memory = open(proc_path(pid, "mem").text, O_RDWR | O_CLOEXEC);
	if (target->memory < 0)
		return explain_lost_target(target, errno == EACCES ? -EPERM : -errno, why);
	mappings_read(&target->mappings, pid);
	if (!target->mappings.count)
		return explain_lost_target(target, -ESRCH, why);
	error = check_membership(target, why);
	if (!error)
		error = check_tracers(target, why);
	if (!error && proc_state(pid) == 'T')
		error = explain_suspension(target, why);
	if (!error)
		error = check_program(target, why);
	return error ? error : check_view(target, request, why);
}
