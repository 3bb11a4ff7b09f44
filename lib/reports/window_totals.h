#pragma once

#include "lib/ctl/window.h"
#include "lib/timeline/task.h"
#include "lib/totals/summary.h"

/*
 * Totals of the events that begin in the window, for the views. What tells about processes and
 * communicators is the whole session's. Returns 0 or -errno; the caller frees them either way.
 */
int window_totals(struct task *task, const struct window *window, struct summary **counted);
