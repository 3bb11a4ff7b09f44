/*
 * Annotates from every kind of frame, once for each line of its input. Each name stands on one
 * line, and begins with the function that holds it.
 */
#include <gputrace.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <ucontext.h>
#include <unistd.h>

#define APART __attribute__((noinline))
#define COROUTINE_BYTES 16384

static volatile int after; /* a store to it keeps the call before from being a jump */

static inline __attribute__((always_inline)) void inlined(void)
{
	gputrace_mark("inlined mark");
}

static APART void jumps(void)
{
	gputrace_mark("jumps mark");
}

static APART void jumps_twice(void)
{
	after = 1;
	jumps();
}

static APART void recurses(int depth)
{
	if (depth)
		recurses(depth - 1);
	else
		gputrace_mark("recurses mark");
	after = 2;
}

static APART void *on_thread(void *unused)
{
	gputrace_mark("on_thread mark");
	return unused;
}

static void in_handler(int number)
{
	gputrace_mark("in_handler mark"); /* NOLINT(bugprone-signal-handler): it is safe there */
	after = number;
}

static void in_coroutine(void)
{
	gputrace_mark("in_coroutine mark");
	after = 3;
}

static APART void run_coroutine(void)
{
	ucontext_t back, coroutine;

	getcontext(&coroutine);
	coroutine.uc_stack =
		(stack_t){.ss_sp = malloc(COROUTINE_BYTES), .ss_size = COROUTINE_BYTES};
	coroutine.uc_link = &back;
	makecontext(&coroutine, in_coroutine, 0);
	swapcontext(&back, &coroutine);
	free(coroutine.uc_stack.ss_sp);
}

int main(int argc, char **argv)
{
	pthread_t thread;

	if (argc > 1)
		unlink(argv[0]);
	signal(SIGUSR1, in_handler);
	for (char line[8]; fgets(line, sizeof(line), stdin);) {
		gputrace_range_push("main range");
		gputrace_mark("main mark");
		gputrace_counter("main counter", 1);
		inlined();
		jumps_twice();
		recurses(100);
		pthread_create(&thread, NULL, on_thread, NULL);
		pthread_join(thread, NULL);
		raise(SIGUSR1);
		run_coroutine();
		gputrace_range_pop();
		puts("done");
		fflush(stdout);
	}
	return 0;
}
