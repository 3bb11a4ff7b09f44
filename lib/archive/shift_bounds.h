/* Finding the shifts of several timelines from what is known to have happened before what. */
#pragma once

#include "lib/base/map.h"

/* Zeroed, it knows nothing. The caller frees the map. */
struct shift_bounds {
	struct map pairs;
};

/* A time on timeline `earlier` was no later than one on `later`. Both are within CLOCK_LIMIT. */
void shift_bounds_order(struct shift_bounds *bounds, size_t earlier, int64_t earlier_ns,
			size_t later, int64_t later_ns);

#define SHIFT_NO_LOW (-INT64_MAX)
#define SHIFT_NO_HIGH INT64_MAX

/* The shifts onto timeline 0 that fit. The middles of all the ranges fit together. */
struct shift_range {
	int64_t low_ns, high_ns;
	int64_t slack_ns; /* by which each order had to be eased, as when clocks drift */
};

void shift_bounds_solve(const struct shift_bounds *bounds, struct shift_range *ranges,
			size_t count);
