/* Finding a store's blocks by time, at a cost that follows how many are found. */
#pragma once

#include "lib/store/times/runs.h"

struct block_spans {
	struct block_span *items; /* in the store's order; the caller frees them */
	size_t count;
};

/*
 * Finds what overlaps these times, and every gap. After a daemon's start, the first call reads the
 * headers of the older blocks. Returns 0 or -errno.
 */
int store_spans(const struct store_snapshot *snapshot, int64_t from_ns, int64_t to_ns,
		struct block_spans *found);

/* Moves *from_ns up until about `most_events` lie between it and `to_ns`. Returns 0 or -errno. */
int store_narrow(const struct store_snapshot *snapshot, int64_t *from_ns, int64_t to_ns,
		 uint64_t most_events);
