#pragma once

#include <string.h>

#include "lib/abi/rank_set.h"

/* A part of a session, by time and by rank. Times are ns since the session's epoch. */
struct window {
	int64_t from_ns; /* INT64_MIN for no bound */
	int64_t to_ns;	 /* INT64_MAX for no bound */
	int64_t last_ns; /* its length, in place of from_ns, or 0 */
	struct rank_set ranks;
};

#define WHOLE_SESSION ((struct window){.from_ns = INT64_MIN, .to_ns = INT64_MAX})

static inline bool windows_are_equal(const struct window *a, const struct window *b)
{
	return a->from_ns == b->from_ns && a->to_ns == b->to_ns && a->last_ns == b->last_ns &&
	       !memcmp(&a->ranks, &b->ranks, sizeof(a->ranks));
}
