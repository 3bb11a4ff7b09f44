/*
 * A thread in each kind of place that is hard to unwind or easy to disturb, and a child that never
 * joins. It answers each line of input with how often a thread has noticed anything.
 *
 *	threads [undumpable]
 */
#include <alloca.h>
#include <gputrace.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/prctl.h>
#include <time.h>
#include <unistd.h>

#define FRAME static __attribute__((noinline, used))

static _Atomic int disturbances, arrived;
static volatile bool goes_on = true;
static volatile size_t alloca_bytes = 1000;

FRAME void spin(void)
{
	arrived++;
	/* On one line, so that any moment finds the same. */
	/* clang-format off */
	while (goes_on) {}
	/* clang-format on */
}

static inline __attribute__((always_inline)) void inlined(void)
{
	spin();
}

FRAME void *spinner(void *unused)
{
	inlined();
	return unused;
}

/* Its caller lies beyond what the kernel copies of a stack. */
FRAME void large_frame(void)
{
	volatile char room[200000];

	for (size_t i = 0; i < sizeof(room); i += 1000)
		room[i] = 1;
	spin();
}

FRAME void *deep_spinner(void *unused)
{
	large_frame();
	return unused;
}

FRAME void leave_return_addresses(int depth)
{
	if (depth)
		leave_return_addresses(depth - 1);
	goes_on = true;
}

FRAME void sleep_below(size_t bytes)
{
	leave_return_addresses(100);

	volatile char *room = alloca(bytes);

	room[0] = 1;
	arrived++;
	while (goes_on)
		disturbances += nanosleep(&(struct timespec){.tv_sec = 1000}, NULL) != 0;
}

FRAME void *sleeper(void *unused)
{
	sleep_below(alloca_bytes);
	return unused;
}

FRAME void *indirect_sleeper(void *unused)
{
	void (*volatile indirectly)(size_t) = sleep_below;

	indirectly(alloca_bytes);
	return unused;
}

FRAME void handler(int signal)
{
	arrived++;
	while (goes_on)
		disturbances += pause() * signal != 0;
}

FRAME void *signalled(void *unused)
{
	signal(SIGUSR1, handler);
	raise(SIGUSR1);
	return unused;
}

/* A mere stop fails this call, and to start it again would put off its end. */
FRAME void *poller(void *unused)
{
	const int set = epoll_create1(0);

	arrived++;
	while (goes_on)
		disturbances += epoll_wait(set, &(struct epoll_event){0}, 1, 1000000) != 0;
	return unused;
}

/* A mere stop makes this call return what it has written so far. */
FRAME void *writer(void *unused)
{
	static char bytes[1 << 22];
	int ends[2];

	if (pipe(ends))
		abort();
	arrived++;
	while (goes_on)
		disturbances += write(ends[1], bytes, sizeof(bytes)) != sizeof(bytes);
	return unused;
}

FRAME void load_data(int parents_end)
{
	prctl(PR_SET_NAME, "loader");
	_exit((int)read(parents_end, &(char){0}, 1));
}

FRAME void answer(void)
{
	char line[100];

	do {
		printf("disturbances %d\n", disturbances);
		fflush(stdout);
	} while (fgets(line, sizeof(line), stdin));
}

int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		void *(*run)(void *);
	} threads[] = {{"spinner", spinner},	 {"deep", deep_spinner},
		       {"sleeper", sleeper},	 {"indirect", indirect_sleeper},
		       {"signalled", signalled}, {"poller", poller},
		       {"writer", writer}};
	const int count = sizeof(threads) / sizeof(*threads);
	int ends[2];

	if (pipe(ends))
		return 1;
	if (!fork()) {
		prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
		close(ends[1]);
		load_data(ends[0]);
	}
	gputrace_range_push("setup");
	for (int i = 0; i < count; i++) {
		pthread_t thread;

		if (pthread_create(&thread, NULL, threads[i].run, NULL))
			return 1;
		pthread_setname_np(thread, threads[i].name);
	}
	while (arrived < count)
		usleep(1000);
	if (argc > 1 && !strcmp(argv[1], "undumpable"))
		prctl(PR_SET_DUMPABLE, 0);
	else
		prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
	answer();
	return 0;
}
