/*
 * rows names N: N ranges, each once short and once a millisecond long, so with a wide histogram.
 * rows paced S: 2 million counters a second, for S seconds.
 */
#include <gputrace.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "lib/abi/clock.h"

#define NESTED 100
#define PACE_NS 500
#define BURST 2000

static void make_names(long count, bool are_long)
{
	char name[32];

	for (long first = 0; first < count; first += NESTED) {
		for (long i = first; i < first + NESTED; i++) {
			snprintf(name, sizeof(name), "phase %ld", i);
			gputrace_range_push(name);
		}
		if (are_long)
			usleep(1000);
		for (int i = 0; i < NESTED; i++)
			gputrace_range_pop();
	}
}

static void keep_pace(long seconds)
{
	const int64_t began_ns = monotonic_ns();

	for (int64_t count = 0; count * PACE_NS < seconds * NS_PER_S;) {
		for (int i = 0; i < BURST; i++)
			gputrace_counter("c", (double)count++);

		const struct timespec until = timespec_of(began_ns + count * PACE_NS);

		clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &until, NULL);
	}
}

int main(int count, char **arguments)
{
	if (count != 3)
		return 2;

	const long number = strtol(arguments[2], NULL, 10);

	if (!strcmp(arguments[1], "paced")) {
		keep_pace(number);
	} else {
		make_names(number, false);
		make_names(number, true);
	}
	return 0;
}
