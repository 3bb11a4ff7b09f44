/*
 * Where a rank's time goes, on average: what `gputrace diff` compares. The lines are
 * "steps COUNT", "lost COUNT", and "cost NS KIND NAME", with NAME escaped as in a table.
 */
#pragma once

#include "lib/ctl/window.h"
#include "lib/timeline/task.h"

/* As the task's argument: for one step, if the window has any. Else it is for all of the window. */
#define COSTS_BY_STEP "by-step"

/* The task's totals need COSTS_PARTS. Returns 0 or -errno. */
int report_costs(struct task *task, const struct window *window, struct buffer *out,
		 struct failure *why);

#define COSTS_PARTS (KERNELS_PARTS | CALLS_PARTS | RANGES_PARTS | COPIES_PARTS)
