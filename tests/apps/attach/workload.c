/*
 * Threads that allocate, compute in vector registers, sleep and take signals, and check it all.
 * Each line of input gives the main thread, which an attach tries first, the next of those tasks.
 */
#include <errno.h>
#include <fenv.h>
#include <gputrace.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "lib/abi/clock.h"
#include "tests/apps/attach/support.h"

#define TASKS 5
#define VECTORS 12
#define RED_ZONE_WORDS 12
#define BLOCKS 64
#define NAP_MS 20

typedef double vector __attribute__((vector_size(32)));

static _Atomic unsigned main_task, signals_taken;
static _Atomic bool is_over;
static pthread_t main_thread;
static double right_sum;

/* A leaf, so that `kept` is in the red zone. Any disturbed bit changes the sum. */
#ifdef __x86_64__
__attribute__((target_clones("avx", "default")))
#endif
static double
iterate(void)
{
	volatile long kept[RED_ZONE_WORDS];
	vector values[VECTORS];
	double sum = 0;

	for (int i = 0; i < RED_ZONE_WORDS; i++)
		kept[i] = i + 1;
#pragma GCC unroll 12
	for (int i = 0; i < VECTORS; i++)
		values[i] = (vector){0.1, 0.2, 0.3, 0.4} + i * 0.01;
	for (int step = 0; step < 100000; step++) {
#pragma GCC unroll 12
		for (int i = 0; i < VECTORS; i++)
			values[i] = 3.9 * values[i] * (1 - values[i]);
	}
#pragma GCC unroll 12
	for (int i = 0; i < VECTORS; i++)
		sum += values[i][0] + values[i][1] + values[i][2] + values[i][3];
	for (int i = 0; i < RED_ZONE_WORDS; i++)
		sum += (double)kept[i];
	return sum;
}

static double (*volatile compute_sum)(void) = iterate;

static void compute(void)
{
	errno = EDOM;
	CHECK(compute_sum() == right_sum);
	CHECK(errno == EDOM);
}

/* Too big for the thread's cache, so that malloc holds its lock. */
static void allocate(void)
{
	unsigned char *volatile blocks[BLOCKS];

	for (int round = 0; round < 100; round++) {
		for (int i = 0; i < BLOCKS; i++) {
			CHECK((blocks[i] = malloc(1100 + (size_t)i * 24)));
			blocks[i][1000] = (unsigned char)i;
		}
		for (int i = 0; i < BLOCKS; i++) {
			CHECK(blocks[i * 7 % BLOCKS][1000] == i * 7 % BLOCKS);
			free(blocks[i * 7 % BLOCKS]);
		}
	}
}

/* As SIGSTOP and SIGCONT do, a tracer that is killed can leave a wait with EINTR. */
static bool is_excused(void)
{
	return errno == EINTR && getenv("TRACER_GETS_KILLED");
}

static void sleep_whole(void)
{
	const int64_t began = monotonic_ns();

	CHECK(usleep(NAP_MS * 1000) ? is_excused() : monotonic_ns() - began >= NAP_MS * NS_PER_MS);
}

/* The kernel does not restart this call after a stop. */
static void wait_for_events(void)
{
	const int poller = epoll_create1(0);
	struct epoll_event event;

	CHECK(epoll_wait(poller, &event, 1, NAP_MS) == 0 || is_excused());
	close(poller);
}

static void count_signal(int number)
{
	(void)number;
	signals_taken++;
}

/* Only this task lets the main thread take them, since they would cut its sleeps short. */
static void take_signals(void)
{
	sigset_t wanted, mask;

	sigemptyset(&wanted);
	sigaddset(&wanted, SIGRTMIN);
	pthread_sigmask(SIG_UNBLOCK, &wanted, NULL);
	compute();
	pthread_sigmask(SIG_BLOCK, &wanted, &mask);
	CHECK(!sigismember(&mask, SIGRTMIN) && !sigismember(&mask, SIGTERM));
}

static void (*const tasks[TASKS])(void) = {compute, allocate, sleep_whole, wait_for_events,
					   take_signals};

static void *work(void *argument)
{
	const uintptr_t task = (uintptr_t)argument;

	while (!is_over) {
		gputrace_range_push("task");
		tasks[task]();
		gputrace_range_pop();
		usleep(5000);
	}
	return NULL;
}

static void *send_signals(void *sent)
{
	for (; !is_over; usleep(tasks[main_task] == take_signals ? 100 : 5000))
		if (tasks[main_task] == take_signals)
			*(unsigned *)sent +=
				!pthread_sigqueue(main_thread, SIGRTMIN, (union sigval){0});
	return NULL;
}

static void *obey(void *unused)
{
	for (const char *line; (line = next_line("ok"));) {
		gputrace_mark(line);
		main_task = (main_task + (strcmp(line, "next") == 0)) % TASKS;
	}
	is_over = true;
	return unused;
}

int main(void)
{
	pthread_t threads[TASKS + 2];
	unsigned signals_sent = 0;

	fesetround(FE_UPWARD);
	right_sum = compute_sum();
	main_thread = pthread_self();
	signal(SIGRTMIN, count_signal);
	take_signals();
	for (uintptr_t i = 0; i < TASKS; i++)
		CHECK(!pthread_create(&threads[i], NULL, work, (void *)i));
	CHECK(!pthread_create(&threads[TASKS], NULL, send_signals, &signals_sent));
	CHECK(!pthread_create(&threads[TASKS + 1], NULL, obey, NULL));
	while (!is_over)
		tasks[main_task]();
	for (int i = 0; i < TASKS + 2; i++)
		pthread_join(threads[i], NULL);
	take_signals();
	CHECK(signals_taken == signals_sent);
	printf("right, with %u signals\n", signals_sent);
	return 0;
}
