/* One pass over all of the window's events, for what neither the totals nor the analysis hold. */
#pragma once

#include "lib/export/html/grid.h"

/* What it came upon. */
struct findings {
	int64_t work_ns; /* from the first event to the last, without the world's opening and
			     closing */
	bool has_sizes, has_samples, has_counters;
};

/* Adds `overview`, `sizes` and `counters` to the data. Returns 0 or -errno. */
int put_survey(struct sheet *sheet, const struct grid_rows *rows, struct findings *findings);
