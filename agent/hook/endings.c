/* Telling the daemon how the process ends. Whatever ends it without passing here is a death. */
#include <stdarg.h>
#include <stdlib.h>

#include "agent/core/session/link.h"
#include "agent/hook/symbols.h"

enum real_function {
	REAL_EXIT,
	REAL_EXECVE,
	REAL_EXECVPE,
	REAL_FEXECVE,
	REAL_COUNT
};

typedef void exit_fn(int status);
typedef int exec_fn(const char *path, char *const *arguments, char *const *environment);
typedef int fexec_fn(int fd, char *const *arguments, char *const *environment);

static void *real(enum real_function function)
{
	static const char *const names[REAL_COUNT] = {"_exit", "execve", "execvpe", "fexecve"};
	static void *_Atomic found[REAL_COUNT];

	if (!found[function])
		found[function] = agent_find_next(names[function]);
	return found[function];
}

/* Early, because the callers may be signal handlers or the children of vfork. */
__attribute__((constructor)) static void find_real_functions(void)
{
	for (enum real_function function = 0; function < REAL_COUNT; function++)
		real(function);
}

static void announce(enum page_ending ending)
{
	if (!is_traced_process())
		return;

	const struct agent_thread *thread = &agent_self;
	const unsigned flags = thread->is_traced ? thread->shared->wait.flags : 0;

	/* An exit from inside a traced call, such as MPI_Abort, is a death in that call. */
	if (ending != ENDING_EXIT || (flags & (WAIT_IN_CALL | WAIT_POLLING)) != WAIT_IN_CALL)
		agent_page->status.ending = ending;
	if (ending != ENDING_NONE)
		link_flush();
}

/* No exit handler will run, as in a worker of Python's multiprocessing. */
static void announce_abrupt(enum page_ending ending)
{
	if (is_traced_process())
		worker_collect();
	announce(ending);
}

__attribute__((destructor)) static void on_normal_exit(void)
{
	announce(ENDING_EXIT);
}

AGENT_EXPORT void _exit(int status)
{
	announce_abrupt(ENDING_EXIT);
	((exit_fn *)real(REAL_EXIT))(status);
	__builtin_unreachable();
}

AGENT_EXPORT void _Exit(int status)
{
	_exit(status);
}

static int exec_through(enum real_function function, const char *path, char *const *arguments,
			char *const *environment)
{
	announce_abrupt(ENDING_EXEC);

	const int result = ((exec_fn *)real(function))(path, arguments, environment);

	announce(ENDING_NONE);
	return result;
}

/* libc's exec functions call one another directly, so each needs a hook of its own. */

AGENT_EXPORT int execve(const char *path, char *const argv[], char *const envp[])
{
	return exec_through(REAL_EXECVE, path, argv, envp);
}

AGENT_EXPORT int execv(const char *path, char *const argv[])
{
	return exec_through(REAL_EXECVE, path, argv, environ);
}

AGENT_EXPORT int execvpe(const char *file, char *const argv[], char *const envp[])
{
	return exec_through(REAL_EXECVPE, file, argv, envp);
}

AGENT_EXPORT int execvp(const char *file, char *const argv[])
{
	return exec_through(REAL_EXECVPE, file, argv, environ);
}

AGENT_EXPORT int fexecve(int fd, char *const argv[], char *const envp[])
{
	announce_abrupt(ENDING_EXEC);

	const int result = ((fexec_fn *)real(REAL_FEXECVE))(fd, argv, envp);

	announce(ENDING_NONE);
	return result;
}

static int exec_list(enum real_function function, const char *path, const char *first, va_list rest,
		     bool ends_with_environment)
{
	size_t count = 1;
	va_list counting;

	va_copy(counting, rest);
	while (va_arg(counting, const char *))
		count++;
	va_end(counting);

	char *arguments[count + 1];

	arguments[0] = (char *)first;
	for (size_t i = 1; i <= count; i++)
		arguments[i] = va_arg(rest, char *);
	return exec_through(function, path, arguments,
			    ends_with_environment ? va_arg(rest, char *const *) : environ);
}

#define EXEC_LIST_HOOK(name, function, ends_with_environment)                                   \
	AGENT_EXPORT int name(const char *path, const char *arg, ...)                           \
	{                                                                                       \
		va_list rest;                                                                   \
		va_start(rest, arg);                                                            \
		const int result = exec_list(function, path, arg, rest, ends_with_environment); \
		va_end(rest);                                                                   \
		return result;                                                                  \
	}

EXEC_LIST_HOOK(execl, REAL_EXECVE, false)
/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): libc says `file` here. */
EXEC_LIST_HOOK(execlp, REAL_EXECVPE, false)
EXEC_LIST_HOOK(execle, REAL_EXECVE, true)
