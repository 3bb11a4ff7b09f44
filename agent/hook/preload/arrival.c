/*
 * srun, Hydra and most other launchers copy the environment to other hosts, but offer no common way
 * to run a command there first. So the first program on such a host does, before any of its code.
 * The C library has not started yet, and a sanitizer may have replaced it: only `syscall` is used.
 */
#include "agent/hook/preload/arrival.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stddef.h>
#include <sys/syscall.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "lib/abi/paths.h"

#pragma weak __errno_location
#pragma weak syscall

#define ROOT_SETTING "GPUTRACE_ROOT="
#define PROGRAM_FROM_LIBRARY "../bin/gputrace"

static const char *after_prefix(const char *text, const char *prefix)
{
	for (; *prefix; prefix++, text++)
		if (*prefix != *text)
			return NULL;
	return text;
}

static char **find_setting(char **environment, const char *prefix)
{
	while (*environment && !after_prefix(*environment, prefix))
		environment++;
	return *environment ? environment : NULL;
}

static void copy_text(char *to, const char *from)
{
	while ((*to++ = *from++))
		continue;
}

static __attribute__((noreturn)) void become_helper(char **environment, const char *own_path,
						    int answer_fd)
{
	static char path[PATH_MAX + sizeof(PROGRAM_FROM_LIBRARY)];
	const char *const arguments[] = {"gputrace", "launch", "--" ARRIVAL_OPTION, NULL};
	size_t folder_end = 0;

	for (size_t i = 0; i < PATH_MAX && (path[i] = own_path[i]); i++)
		folder_end = path[i] == '/' ? i + 1 : folder_end;
	copy_text(path + folder_end, PROGRAM_FROM_LIBRARY);
	syscall(SYS_dup3, answer_fd, STDOUT_FILENO, 0);
	syscall(SYS_execve, path, arguments, environment);
	for (;;)
		syscall(SYS_exit_group, 1);
}

/* Returns the length of this host's root, which the helper prints in one write; or at most 0. */
static long ask_helper(char **environment, const char *own_path, char root[static PATH_MAX])
{
	int answer[2];

	if (syscall(SYS_pipe2, answer, O_CLOEXEC))
		return 0;

	const long helper = syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0);

	if (!helper)
		become_helper(environment, own_path, answer[1]);
	syscall(SYS_close, answer[1]);

	const long length = syscall(SYS_read, answer[0], root, PATH_MAX);

	syscall(SYS_close, answer[0]);
	if (helper > 0)
		syscall(SYS_wait4, helper, NULL, 0, NULL);
	return length;
}

void arrive(char **environment, const char *own_path)
{
	static struct utsname machine;
	static char host[sizeof(READY_HOST_VARIABLE "=") + sizeof(machine.nodename)] =
		READY_HOST_VARIABLE "=";
	static char root[sizeof(ROOT_SETTING) + PATH_MAX] = ROOT_SETTING;
	char **const old_host = find_setting(environment, READY_HOST_VARIABLE "=");
	char **const old_root = find_setting(environment, ROOT_SETTING);

	if (!old_host || !old_root || syscall(SYS_uname, &machine))
		return;
	copy_text(host + sizeof(READY_HOST_VARIABLE), machine.nodename);
	if (after_prefix(host, *old_host) && after_prefix(*old_host, host))
		return;

	const int saved_errno = errno;

	*old_host = host;
	if (ask_helper(environment, own_path, root + sizeof(ROOT_SETTING) - 1) > 0)
		*old_root = root;
	errno = saved_errno;
}
