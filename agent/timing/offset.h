/*
 * The host's clock less a device's. Measuring it would hold the program up, but each piece of work
 * bounds it from below: none began before its call. So the best such bound is kept. It sinks as
 * fast as the clocks can drift apart, and each launch on an idle queue lifts it back.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>

/* Zeroed at first. */
struct clock_offset {
	bool is_known;
	int64_t ns;
	int64_t at_ns; /* when it was last bounded, on either clock */
};

/*
 * The clocks drift by under one part in `drift_parts`. An offset above `most_ns` would put finished
 * work in the future, which shows that a clock has jumped: the older bounds are then dropped.
 */
static inline void clock_offset_bound(struct clock_offset *offset, int64_t at_ns, int64_t least_ns,
				      int64_t most_ns, int64_t drift_parts)
{
	const int64_t sunk_ns = offset->ns - llabs(at_ns - offset->at_ns) / drift_parts;
	const bool holds = offset->is_known && sunk_ns > least_ns && sunk_ns <= most_ns;

	*offset = (struct clock_offset){true, holds ? sunk_ns : least_ns, at_ns};
}
