/*
 * Turns the cycle counter's ticks into CLOCK_MONOTONIC ns, by interpolating between readings of
 * both. So it never drifts or runs backwards, and a tick gives the same time whenever it is asked.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define TIMEBASE_READINGS 1024

struct clock_reading {
	uint64_t ticks;
	int64_t ns;
};

/* The time between two readings, or a part of it so short that stretch_ns cannot overflow. */
struct stretch {
	struct clock_reading from;
	uint64_t length;      /* in ticks */
	uint64_t ns_per_tick; /* times 2^32 */
};

static inline bool stretch_holds(const struct stretch *stretch, uint64_t ticks)
{
	return ticks - stretch->from.ticks < stretch->length;
}

static inline int64_t stretch_ns(const struct stretch *stretch, uint64_t ticks)
{
	return stretch->from.ns +
	       (int64_t)((ticks - stretch->from.ticks) * stretch->ns_per_tick >> 32);
}

struct timebase {
	struct stretch latest; /* the one that was last used */
	struct clock_reading (*read)(void);
	struct clock_reading readings[TIMEBASE_READINGS];
	size_t count;
};

struct clock_reading read_both_clocks(void);

/* Whether the kernel trusts the counter to run steadily, and alike on all cores. */
bool cycle_counter_is_steady(void);

/* The older `first` is, the better the rate given to ticks from before it. */
void timebase_init(struct timebase *timebase, struct clock_reading (*read)(void),
		   struct clock_reading first);

/* Before each run of ticks: only this notices a counter that has been set back. */
void timebase_add_reading(struct timebase *timebase);

int64_t timebase_ns_slow(struct timebase *timebase, uint64_t ticks);

/* Any value is safe: the result stays within half of EVENT_TIME_LIMIT. */
static inline int64_t timebase_ns(struct timebase *timebase, uint64_t ticks)
{
	return stretch_holds(&timebase->latest, ticks) ? stretch_ns(&timebase->latest, ticks)
						       : timebase_ns_slow(timebase, ticks);
}

/* The length of a run of ticks. */
int64_t timebase_duration(const struct timebase *timebase, uint64_t ticks);
