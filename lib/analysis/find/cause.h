/* What makes the run slow, with the gain of mending each thing alone. */
#pragma once

#include "lib/analysis/model/cells.h"

/* The share of the time that a cause must be worth to be the verdict. */
#define WORTHWHILE 0.05

enum cause_type {
	CAUSE_SLOW_RANKS,
	CAUSE_SERIAL,	   /* work of one rank's that no other has */
	CAUSE_SLOW_SENDER, /* all of one rank's messages */
	CAUSE_SLOW_LINK,
	CAUSE_UNEVEN,
	CAUSE_EVERYWHERE, /* all ranks' time of one kind that is not their work */
};

/* How much of slow ranks' excess is for want of a processor, or for kernels of a throttled clock.
 */
struct hindrance {
	double share;
	int64_t clock_mhz, usual_mhz;
};
/* From the first share it is worth a sentence, and from the second it is the cause's kind. */
#define HINDERS_IN_PART 0.2
#define HINDERS_CHIEFLY 0.6

struct cause {
	enum cause_type type;
	enum kind kind;
	int64_t gain_ns;
	uint32_t *ranks; /* in order; none for all */
	size_t rank_count;
	uint32_t cell;	     /* where most of it lies */
	int64_t excess_ns;   /* what one of its ranks spends on it, in all */
	double share;	     /* of that, in the cell */
	int64_t all_gain_ns; /* of mending the other slow ranks of its kind as well, or 0 */
	struct hindrance hindrance;
};

struct causes {
	struct cause *items; /* best first */
	size_t count;
	int64_t noise_ns; /* the gain if launches and transfers always took their usual time */
	int64_t blind_ns; /* the gain if no call waited for a partner that the model lacks */
	uint32_t blind_cell;
	int64_t doubtful_ns; /* the largest gain that was left out, as noise could explain it */
};
