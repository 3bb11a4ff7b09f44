/*
 * libiberty trusts its input: it recurses and sizes stack arrays by it, and a short name can take
 * exponential time. Names come from any user's program, so each is read in a child process that
 * has a large stack and a limit on its CPU time, and that may crash.
 */
#include "lib/text/demangle.h"

#include <libiberty/demangle.h>
#include <sched.h>
#include <signal.h>
#include <stdbool.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#include "lib/base/memory.h"

#define STACK_BYTES (64 * MIB)
#define CPU_LIMIT_US 100000

/* Sharing our memory saves copying its page tables, but sanitizers cannot follow it. */
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
#define MEMORY_SHARING 0
#else
#define MEMORY_SHARING CLONE_VM
#endif

struct work {
	const char *name;
	int options;
	bool is_done;
	size_t size;
	char text[DEMANGLED_BYTES_MAX];
	char signal_stack[64 * KIB];
};

static void give_up(int signal_number)
{
	syscall(SYS_exit, signal_number);
}

static void collect(const char *text, size_t size, void *context)
{
	struct work *work = context;

	if (size >= sizeof(work->text) - work->size)
		give_up(0);
	memcpy(work->text + work->size, text, size);
	work->size += size;
}

/* It must not allocate or lock: it may end at any point. */
static int run_child(void *context)
{
	struct work *work = context;
	const stack_t stack = {.ss_sp = work->signal_stack, .ss_size = sizeof(work->signal_stack)};
	const struct sigaction action = {.sa_handler = give_up, .sa_flags = SA_ONSTACK};
	sigset_t endings;

	/* A core dump would, before Linux 5.16, kill all who share the memory. */
	sigaltstack(&stack, NULL);
	sigaction(SIGSEGV, &action, NULL);
	signal(SIGPROF, SIG_DFL);
	sigemptyset(&endings);
	sigaddset(&endings, SIGSEGV);
	sigaddset(&endings, SIGPROF);
	sigprocmask(SIG_UNBLOCK, &endings, NULL);
	setitimer(ITIMER_PROF, &(struct itimerval){.it_value.tv_usec = CPU_LIMIT_US}, NULL);
	work->is_done = cplus_demangle_v3_callback(
		work->name, work->options | DMGL_ANSI | DMGL_NO_RECURSE_LIMIT, collect, work);
	return 0;
}

static void run_apart(struct work *work, char *stack_top)
{
	sigset_t all, before;

	/* Our handlers must not run in the child. It sends no SIGCHLD, so nobody else reaps it. */
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);

	const pid_t child =
		clone(run_child, stack_top, CLONE_VFORK | CLONE_FILES | MEMORY_SHARING, work);

	if (child > 0)
		waitpid(child, NULL, (int)__WCLONE);
	pthread_sigmask(SIG_SETMASK, &before, NULL);
}

static char *demangle_with(const char *name, int options)
{
	const size_t length = strnlen(name, LIMIT_NAME_BYTES + 1);

	if (strncmp(name, "_Z", 2) != 0 || length > LIMIT_NAME_BYTES)
		return NULL;

	/* One stack array takes up to 3 bytes times length squared. It must not jump the guard. */
	const size_t guard = (4 * length * length / MIB + 1) * MIB;
	const int access = PROT_READ | PROT_WRITE, lazy = MAP_ANONYMOUS | MAP_NORESERVE;
	struct work *work = mmap(NULL, sizeof(*work), access, lazy | MAP_SHARED, -1, 0);
	char *stack =
		mmap(NULL, guard + STACK_BYTES, PROT_NONE, lazy | MAP_PRIVATE | MAP_STACK, -1, 0);
	char *result = NULL;

	if (work != MAP_FAILED && stack != MAP_FAILED &&
	    !mprotect(stack + guard, STACK_BYTES, access)) {
		work->name = name;
		work->options = options;
		run_apart(work, stack + guard + STACK_BYTES);
		result = work->is_done ? must_strdup(work->text) : NULL;
	}
	if (work != MAP_FAILED)
		munmap(work, sizeof(*work));
	if (stack != MAP_FAILED)
		munmap(stack, guard + STACK_BYTES);
	return result;
}

char *demangle(const char *name)
{
	return demangle_with(name, DMGL_PARAMS);
}

char *demangle_function(const char *name)
{
	return demangle_with(name, 0);
}
