/* Choosing a timeline's events from the store. */
#pragma once

#include "lib/ctl/window.h"
#include "lib/timeline/timeline.h"

/*
 * Opens a timeline of what overlaps the window in the task's store, as that is now. Of the blocks
 * outside the window it reads only the headers, unless it `wants_history` for a matcher.
 * Returns 0 or -errno; close it either way.
 */
int timeline_open(struct timeline *timeline, struct task *task, const struct window *window,
		  bool wants_history);

/* Turns a window's `last_ns` into its `from_ns`. Returns 0 or -errno. */
int window_resolve_last(struct task *task, struct window *window);
