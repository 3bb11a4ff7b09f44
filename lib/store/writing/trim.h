/* Removing a store's oldest events. */
#pragma once

#include "lib/store/store.h"

/* A store that is written in segments of at most this part of its limit is trimmed cheaply. */
#define TRIM_PARTS 16

/* What may stay. One of `bytes` and `ns` is 0. */
struct trim_limit {
	uint64_t bytes;
	int64_t ns;
	int64_t since_ts, since_wall_ns; /* where those `ns` begin */
};

/*
 * Drops the oldest segments, and replaces one that is too large to drop with its newer part, so
 * that at least seven eighths of the limit stay. A file goes once no reader has it. It leaves alone
 * a segment with events from `counted_sequence` on, and returns true if that has held it back.
 */
bool store_trim(struct store *store, const struct trim_limit *limit, uint64_t counted_sequence);
