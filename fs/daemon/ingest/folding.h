/* Keeping the totals within bounds while programs make up names and communicators for ever. */
#pragma once

#include "fs/daemon/ingest/processes.h"
#include "fs/daemon/session/log.h"
#include "lib/totals/summary.h"

/*
 * After a drain. `processes` is NULL while some have yet to rejoin, whose communicators would be
 * taken for freed. `log` hears of each kind of folding once; `told` is 0 at first.
 */
void fold_totals(struct summary *summary, const struct processes *processes, struct log *log,
		 unsigned *told);
