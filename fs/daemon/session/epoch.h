/* The moment from which a session counts time. A `ts` is the ns since then. */
#pragma once

#include <stdbool.h>

#include "lib/abi/clock.h"

struct epoch {
	_Atomic int64_t wall_ns; /* CLOCK_REALTIME; opening an archive replaces it */
	int64_t monotonic_ns;
	bool predates_boot;
};

/* The present, as a `ts`. */
static inline int64_t ts_now(const struct epoch *epoch)
{
	return monotonic_ns() - epoch->monotonic_ns;
}
