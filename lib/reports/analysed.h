/* The analysis of a window, by the session's steps, and the files that come from it. */
#pragma once

#include "lib/analysis/analysis.h"
#include "lib/reports/step_list.h"

struct analysed {
	struct analysis *analysis;
	struct step_list list; /* of a long window, the latest */
	size_t first_analysed; /* the analysis has `bounds.count` unbroken ones, from this index */
	struct step_bounds bounds;
};

/* Returns 0 or -errno; close it either way. It must not be moved. */
int analysed_open(struct analysed *analysed, struct task *task, const struct window *window);
void analysed_close(struct analysed *analysed);

/* Of the step at that index in `list`; NULL unless the analysis covers it. */
const struct step_waiting *analysed_waiting(const struct analysed *analysed, size_t index);

/* Each appends its file, and returns 0 or -errno. */
typedef int analysis_report_fn(struct task *task, const struct window *window, struct buffer *out,
			       struct failure *why);
analysis_report_fn report_why, report_causes, report_path, report_efficiency;
analysis_report_fn report_steps, report_stragglers;
analysis_report_fn report_whatif; /* the task's argument has a change on each line */
