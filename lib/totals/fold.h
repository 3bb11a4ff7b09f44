/* Keeping the totals small while a program makes and frees communicators for ever. */
#pragma once

#include "lib/totals/summary.h"

/* Of the freed communicators, so many of the latest keep their rows, and as many of the busiest. */
#define FREED_COMMS_KEPT 1024

/* Whether enough communicators have come since the last time. */
bool summary_is_due_to_fold(const struct summary *summary);

/*
 * Adds the other freed ones' rows to those of FOLDED_COMMS, and returns whether there were any.
 * The keys of `open` are struct comm_id.
 */
bool summary_fold_comms(struct summary *summary, const struct map *open);
