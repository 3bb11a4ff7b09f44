/*
 * Makes marks where there is little room, and prints one number or line.
 *
 *	threads N MIB	a mark here and on N threads, and then a malloc; prints whether it worked
 *	names N		N marks, each with a name of its own
 *	coroutine	the first mark is on a stack of 4 KiB
 *	signals		a timer's handler marks during the first mark; prints how many there were
 *	lock WHEN	mlockall `before` or `after` a mark; prints the KiB that are resident
 *	space		prints the KiB of address space after a mark
 *	ending HOW	a mark, and then exit_group(HOW) or for `exec` an execve, past libc
 */
#include <gputrace.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <ucontext.h>
#include <unistd.h>

#define SMALL_STACK_BYTES 4096

/* libc takes these out of each thread's stack, the agent's included. */
_Thread_local char large_variable[300 * 1024];

static pthread_barrier_t all_have_marked;
static volatile sig_atomic_t ticks;

static void *mark_and_stay(void *unused)
{
	gputrace_mark("m");
	pthread_barrier_wait(&all_have_marked);
	pause();
	return unused;
}

static int crowd_and_allocate(unsigned threads, size_t mebibytes)
{
	pthread_attr_t attributes;
	pthread_t thread;

	gputrace_mark("m");
	pthread_attr_init(&attributes);
	pthread_attr_setstacksize(&attributes, sizeof(large_variable) + (size_t)64 * 1024);
	pthread_barrier_init(&all_have_marked, NULL, threads + 1);
	while (threads--)
		if (pthread_create(&thread, &attributes, mark_and_stay, NULL))
			return 1;
	pthread_barrier_wait(&all_have_marked);

	void *volatile memory = malloc(mebibytes << 20);

	puts(memory ? "ok" : "malloc failed");
	free(memory);
	return 0;
}

static void make_names(long count)
{
	char name[32];

	while (count--) {
		snprintf(name, sizeof(name), "name %ld", count);
		gputrace_mark(name);
	}
}

static void annotate(void)
{
	gputrace_mark("m");
	gputrace_range_push("range");
	gputrace_counter("counter", 1);
	gputrace_range_pop();
}

static int run_coroutine(void)
{
	const size_t guard_bytes = (size_t)1 << 20;
	char *guard = mmap(NULL, 2 * guard_bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	ucontext_t here, coroutine;

	if (guard == MAP_FAILED ||
	    mprotect(guard + guard_bytes, guard_bytes, PROT_READ | PROT_WRITE))
		return 1;
	getcontext(&coroutine);
	coroutine.uc_stack = (stack_t){.ss_sp = guard + guard_bytes, .ss_size = SMALL_STACK_BYTES};
	coroutine.uc_link = &here;
	makecontext(&coroutine, annotate, 0);
	return swapcontext(&here, &coroutine);
}

static void tick(int number)
{
	(void)number;
	gputrace_mark("m"); /* NOLINT(bugprone-signal-handler): that is the promise under test */
	ticks++;
}

static void mark_under_signals(void)
{
	signal(SIGALRM, tick);
	setitimer(ITIMER_REAL, &(struct itimerval){{0, 100}, {0, 100}}, NULL);
	gputrace_mark("m");
	signal(SIGALRM, SIG_IGN);
	printf("%d\n", 1 + ticks);
}

static void print_status(const char *key)
{
	FILE *status = fopen("/proc/self/status", "r");
	char line[256];

	while (status && fgets(line, sizeof(line), status))
		if (!strncmp(line, key, strlen(key)))
			printf("%ld\n", strtol(line + strlen(key), NULL, 10));
	if (status)
		fclose(status);
}

static int lock_memory(const char *when)
{
	if (!strcmp(when, "after"))
		gputrace_mark("m");
	if (mlockall(MCL_CURRENT | MCL_FUTURE))
		return 77;
	if (!strcmp(when, "before"))
		gputrace_mark("m");
	print_status("VmRSS:");
	return 0;
}

static void end_past_libc(const char *how)
{
	gputrace_mark("m");
	if (!strcmp(how, "exec"))
		syscall(SYS_execve, "/bin/cat", (const char *[]){"cat", NULL}, environ);
	syscall(SYS_exit_group, strtol(how, NULL, 10));
}

int main(int argc, char **argv)
{
	const char *mode = argc > 1 ? argv[1] : "", *argument = argc > 2 ? argv[2] : "";
	const long number = strtol(argument, NULL, 10);

	if (!strcmp(mode, "threads") && argc > 3)
		return crowd_and_allocate((unsigned)number, strtoul(argv[3], NULL, 10));
	if (!strcmp(mode, "coroutine"))
		return run_coroutine();
	if (!strcmp(mode, "lock"))
		return lock_memory(argument);
	if (!strcmp(mode, "names")) {
		make_names(number);
	} else if (!strcmp(mode, "signals")) {
		mark_under_signals();
	} else if (!strcmp(mode, "ending")) {
		end_past_libc(argument);
	} else if (!strcmp(mode, "space")) {
		gputrace_mark("m");
		print_status("VmSize:");
	} else {
		return 2;
	}
	return 0;
}
