/*
 * One rank's record as a straggler, and the kernel to blame for it.
 *
 * An interval runs from one of the rank's collectives to its next. Kernels, collectives and the
 * news that the rank was last come in any order, so the latest intervals stay open. As one closes,
 * it votes for its longest kernel, weighted by the wait that it caused. In a fast job some news
 * comes after its interval has closed: the counts stay exact, and the votes are a sample.
 */
#pragma once

#include "lib/abi/event.h"

#define SUSPECT_INTERVALS 32
#define SUSPECT_LOOSE_KERNELS 16
#define SUSPECT_VOTES 4

struct suspect_key {
	uint64_t job;
	int64_t rank;
};

struct kernel_run {
	const struct name *name; /* NULL for none */
	int64_t ts, dur;
};

struct interval {
	int64_t since, until;
	uint64_t caused; /* ns that others waited at its end */
	struct kernel_run longest;
};

struct vote {
	const struct name *name; /* NULL for none */
	uint64_t caused;	 /* by the intervals in which it was the longest */
	uint64_t dur;		 /* in all such intervals; it decides if no interval was blamed */
};

struct suspect {
	uint64_t times_last, caused;
	uint64_t interval_count;
	struct interval intervals[SUSPECT_INTERVALS]; /* by number, modulo their count */
	/* The longest of the kernels that no collective has followed yet. */
	struct kernel_run loose[SUSPECT_LOOSE_KERNELS];
	uint64_t loose_bar; /* a kernel shorter than this is known to find no place there */
	struct vote votes[SUSPECT_VOTES];
};

static inline uint64_t add_capped(uint64_t a, uint64_t b)
{
	return a + b < a ? UINT64_MAX : a + b;
}

static inline uint64_t suspect_first_interval(const struct suspect *suspect)
{
	return suspect->interval_count > SUSPECT_INTERVALS
		       ? suspect->interval_count - SUSPECT_INTERVALS
		       : 0;
}

void suspect_ran(struct suspect *suspect, const struct name *name, int64_t ts, int64_t dur);
void suspect_arrived(struct suspect *suspect, int64_t ts);
void suspect_was_last(struct suspect *suspect, int64_t ts, uint64_t caused);

void suspect_add_interval(struct suspect *suspect, const struct interval *interval);
void suspect_vote(struct suspect *suspect, struct vote vote);

/* Closes every interval. Returns the kernel to blame, or NULL. */
const struct name *suspect_close(struct suspect *suspect);
