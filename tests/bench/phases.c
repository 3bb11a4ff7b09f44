/* For 2 s, spends the first 3 ms of every 10 by the clock in one function, and the rest in another.
 */
#include <gputrace.h>
#include <stdbool.h>
#include <string.h>

#include "lib/abi/clock.h"

static __attribute__((noinline)) void first(int64_t until_ns, bool sleeps)
{
	const struct timespec until = timespec_of(until_ns);

	if (sleeps)
		clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &until, NULL);
	while (monotonic_ns() < until_ns)
		continue;
}

static __attribute__((noinline)) void second(int64_t until_ns)
{
	while (monotonic_ns() < until_ns)
		continue;
}

int main(int argc, char **argv)
{
	gputrace_mark("joined");

	const int64_t start_ns = monotonic_ns();

	for (int64_t ns = start_ns; ns < start_ns + 2 * NS_PER_S; ns += 10 * NS_PER_MS) {
		first(ns + 3 * NS_PER_MS, argc > 1 && !strcmp(argv[1], "sleep"));
		second(ns + 10 * NS_PER_MS);
	}
	return 0;
}
