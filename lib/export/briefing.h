/* What the daemon knows of a session beside its store, as of an export's start. */
#pragma once

#include "lib/alerts/ledger.h"
#include "lib/totals/summary.h"

/* A zeroed one tells nothing, and the export then has no steps and no alerts. */
struct briefing {
	struct summary *totals; /* TASK_PARTS of all nodes' */
	size_t node_count;
	int64_t clock_error_ns;
	struct ledger alerts;
	struct map files; /* of struct buffer, by name: those that export_reads_file asks for */
};

void briefing_free(struct briefing *briefing);
