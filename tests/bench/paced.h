/* Timing one tracing call at a steady rate. Each turn tells its mean cost. */
#pragma once

#include "tests/bench/turns.h"

#define BURST_EVENTS 10000
#define EVENT_PERIOD_NS 200 /* 5 million a second */

/* Only the bursts are timed, and not the pauses between them. */
static inline double time_bursts(void (*burst)(void), long bursts)
{
	int64_t busy_ns = 0, due_ns = monotonic_ns();

	for (long i = 0; i < bursts; i++) {
		const int64_t start_ns = monotonic_ns();

		burst();
		busy_ns += monotonic_ns() - start_ns;
		due_ns += (int64_t)BURST_EVENTS * EVENT_PERIOD_NS;
		while (monotonic_ns() < due_ns)
			;
	}
	return (double)busy_ns / (double)(bursts * BURST_EVENTS);
}

static inline int run_paced(void (*burst)(void), int argc, char **argv)
{
	const long bursts = (argc > 1 ? strtol(argv[1], NULL, 10) : 5000000) / BURST_EVENTS;

	while (await_turn())
		tell_turn(time_bursts(burst, bursts));
	return 0;
}
