/* What must be added to a node's times to put them on the head's timeline, as clocks drift. */
#pragma once

#include "lib/base/memory.h"
#include "lib/base/varint.h"

/* Until their drift has been measured, two clocks are taken to part by at most 100 ppm. */
#define CLOCK_MOST_DRIFT 100e-6

/* No time or shift here reaches this (18 years), so sums of a few stay valid event times. */
#define CLOCK_LIMIT (INT64_C(1) << 59)

/* When the node's clock read `at_ns`, the true shift was within these bounds. */
struct clock_sample {
	int64_t at_ns, low_ns, high_ns;
	int64_t shift_ns; /* the one chosen; the track sets it */
};

/* In order of time. A zeroed track is empty. */
struct clock_track {
	struct clock_sample *samples;
	size_t count;
};

struct clock_estimate {
	int64_t shift_ns, error_ns;
};

/* A sample that is no later than the last is ignored. */
void clock_track_add(struct clock_track *track, struct clock_sample sample);

/* One shift for the node's times from `first_ns` to `last_ns`. The track must not be empty. */
struct clock_estimate clock_track_estimate(const struct clock_track *track, int64_t first_ns,
					   int64_t last_ns);

void put_clock_sample(struct buffer *out, const struct clock_sample *sample);
struct clock_sample get_clock_sample(struct reader *in);

void put_clock_track(struct buffer *out, const struct clock_track *track);
void get_clock_track(struct reader *in, struct clock_track *track);

static inline int64_t clock_clamp(int64_t ns)
{
	return clamp(ns, -CLOCK_LIMIT, CLOCK_LIMIT);
}

static inline int64_t get_clock_time(struct reader *in)
{
	return get_between(in, -CLOCK_LIMIT, CLOCK_LIMIT);
}
