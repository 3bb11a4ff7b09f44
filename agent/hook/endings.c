/* Telling the daemon how the process ends. Whatever ends it without passing here is a death. */
#include <stdarg.h>
#include <stdlib.h>
#include <unistd.h>

#include "agent/core/base/identity.h"
#include "agent/core/base/listener.h"
#include "agent/core/runtime.h"
#include "agent/core/session/link.h"
#include "agent/hook/hook.h"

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

/* A launcher reaps its ranks at once, and before Linux 6.16 the kernel then forgets the status. */
static void announce_status(int status, void *unused)
{
	(void)unused;
	if (is_traced_process())
		identity_publish_exit(agent_page, status);
}

__attribute__((constructor)) static void await_exit(void)
{
	const int saved = errno;

	on_exit(announce_status, NULL);
	errno = saved;
}

static void hooked_exit(int status)
{
	__typeof__(&hooked_exit) const real = hook_door(API_NONE)->real;

	announce_abrupt(ENDING_EXIT);
	announce_status(status, NULL);
	real(status);
}

HOOK_FUNCTION(&plain_hooks, _exit, hooked_exit);
HOOK_FUNCTION(&plain_hooks, _Exit, hooked_exit);

/* Fits every exec function that takes an array: none has more than five words of arguments. */
typedef int exec_function(const void *, const void *, const void *, uintptr_t, uintptr_t);

static int exec_through(exec_function *real, const void *a, const void *b, const void *c,
			uintptr_t d, uintptr_t e)
{
	announce_abrupt(ENDING_EXEC);

	const int result = real(a, b, c, d, e);

	announce(ENDING_NONE);
	return result;
}

static int hooked_exec(const void *a, const void *b, const void *c, uintptr_t d, uintptr_t e)
{
	return exec_through(hook_door(API_NONE)->real, a, b, c, d, e);
}

/* The C library's exec functions call one another directly, so each needs a door of its own. */
HOOK_FUNCTION(&plain_hooks, execv, hooked_exec);
HOOK_FUNCTION(&plain_hooks, execve, hooked_exec);
HOOK_FUNCTION(&plain_hooks, execveat, hooked_exec);
HOOK_FUNCTION(&plain_hooks, execvp, hooked_exec);
HOOK_FUNCTION(&plain_hooks, execvpe, hooked_exec);
HOOK_FUNCTION(&plain_hooks, fexecve, hooked_exec);

/* A list of arguments cannot be passed on, so it goes to the function that takes an array. */
static int exec_list(void *with_array, const char *path, const char *first, va_list rest)
{
	size_t count = 1;
	va_list counting;

	va_copy(counting, rest);
	while (first && va_arg(counting, const char *))
		count++;
	va_end(counting);

	const char *arguments[count + 1];

	arguments[0] = first;
	for (size_t i = 1; first && i <= count; i++)
		arguments[i] = va_arg(rest, const char *);
	return exec_through(with_array, path, arguments,
			    with_array == execve ? va_arg(rest, char *const *) : NULL, 0, 0);
}

#define EXEC_LIST_HOOK(name, with_array)                                     \
	static int hooked_##name(const char *path, const char *first, ...)   \
	{                                                                    \
		va_list rest;                                                \
		va_start(rest, first);                                       \
		const int result = exec_list(with_array, path, first, rest); \
		va_end(rest);                                                \
		return result;                                               \
	}                                                                    \
	HOOK_FUNCTION(&plain_hooks, name, hooked_##name)

EXEC_LIST_HOOK(execl, execv);
EXEC_LIST_HOOK(execle, execve);
EXEC_LIST_HOOK(execlp, execvp);

static void *tell_of_signal(pid_t to, uintptr_t number)
{
	for (const struct agent_listener *one = listeners; one < listeners_end; one++)
		if (one->sends_signal)
			one->sends_signal(to, (int)number);
	return NULL;
}

static void *before_kill(const uintptr_t *arguments)
{
	return tell_of_signal((pid_t)arguments[0], arguments[1]);
}

static void *before_killpg(const uintptr_t *arguments)
{
	return tell_of_signal((pid_t)-arguments[0], arguments[1]);
}

static void *before_raise(const uintptr_t *arguments)
{
	return tell_of_signal(getpid(), arguments[0]);
}

/* Preludes leave no frame in a core dump, and pass on all arguments of a library's own `raise`. */
HOOK_FUNCTION(&plain_preludes, kill, before_kill);
HOOK_FUNCTION(&plain_preludes, killpg, before_killpg);
HOOK_FUNCTION(&plain_preludes, raise, before_raise);
