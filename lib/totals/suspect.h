/*
 * One rank's record as a straggler, and the kernel to blame for it.
 *
 * Kernels, the rank's own collectives and the news that it was last all come in any order. So the
 * latest steps stay open, and each votes for its longest kernel when it is closed. In a fast job
 * some news comes too late for its step: the counts stay exact, and the vote is a sample.
 */
#pragma once

#include "lib/abi/event.h"

#define SUSPECT_STEPS 32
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

/* The time from one collective to the next. */
struct step {
	int64_t since, until;
	uint64_t caused;
	struct kernel_run longest;
};

struct vote {
	const struct name *name; /* NULL for none */
	uint64_t caused;	 /* by the steps in which it was the longest */
	uint64_t dur;		 /* in all such steps; it decides if no step was blamed */
};

struct suspect {
	uint64_t times_last, caused;
	uint64_t step_count;
	struct step steps[SUSPECT_STEPS]; /* by number, modulo their count */
	/* The longest of the kernels that no collective has followed yet. */
	struct kernel_run loose[SUSPECT_LOOSE_KERNELS];
	uint64_t loose_bar; /* a kernel shorter than this is known to find no place there */
	struct vote votes[SUSPECT_VOTES];
};

static inline uint64_t add_capped(uint64_t a, uint64_t b)
{
	return a + b < a ? UINT64_MAX : a + b;
}

static inline uint64_t suspect_first_step(const struct suspect *suspect)
{
	return suspect->step_count > SUSPECT_STEPS ? suspect->step_count - SUSPECT_STEPS : 0;
}

void suspect_ran(struct suspect *suspect, const struct name *name, int64_t ts, int64_t dur);
void suspect_arrived(struct suspect *suspect, int64_t ts);
void suspect_was_last(struct suspect *suspect, int64_t ts, uint64_t caused);

void suspect_add_step(struct suspect *suspect, const struct step *step);
void suspect_vote(struct suspect *suspect, struct vote vote);

/* Closes every step. Returns the kernel to blame, or NULL. */
const struct name *suspect_close(struct suspect *suspect);
