/* Lays the starts and ends of a thread's ranges among its calls, as operations that take no time.
 */
#pragma once

#include "lib/analysis/model/draft.h"

#define MOST_OPEN_RANGES 32

struct marks {
	uint32_t scope; /* of the ranges that are open */

	struct draft *draft;
	struct record *ranges; /* by their starts, outermost first */
	size_t count, next;
	const struct record *open[MOST_OPEN_RANGES];
	size_t depth;
};

void marks_open(struct marks *marks, struct draft *draft, const struct track *ranges);

/* Adds to the model's last lane those up to this time of the model's. */
void marks_lay_until(struct marks *marks, int64_t ns);
