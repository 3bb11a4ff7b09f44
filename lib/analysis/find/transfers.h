/* What transfers themselves cost, and whether some rank's cost more than the others'. */
#pragma once

#include "lib/analysis/model/cells.h"

/*
 * The most that one of a cell's times is taken to cost by its nature. The rest is noise: a rank
 * that waits for a processor does not see that its message has come, or that its kernel is done.
 */
int64_t steady_limit(const struct model *model, const struct cell *cell);

struct slow_links {
	uint32_t rank;	   /* that is at one end of most of them, or NONE if there are none */
	bool is_the_rank;  /* it is slow itself, and not just one link of it */
	uint32_t cell;	   /* the worst */
	int64_t excess_ns; /* of that cell */
	int64_t *usual_ns; /* by activity, what a message takes on other links; the caller frees it
			    */
};

struct slow_links slow_links_of(const struct model *model);

/* Makes all of its rank's messages as quick as the others'. */
void mend_links(const struct model *model, const struct slow_links *links, int64_t *own);

static inline uint32_t sender_of(const struct cell *cell)
{
	return cell->flags & OP_RECEIVES ? cell->partner : cell->rank;
}

static inline uint32_t receiver_of(const struct cell *cell)
{
	return cell->flags & OP_RECEIVES ? cell->rank : cell->partner;
}
