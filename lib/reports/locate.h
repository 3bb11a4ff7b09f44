/* From a window's name to its times. An event is in a window if it begins there: from <= ts < to.
 */
#pragma once

#include "lib/ctl/window.h"
#include "lib/ctl/window_name.h"
#include "lib/timeline/task.h"

/*
 * Times that surely hold the window, by the totals alone: what a head must fetch. Returns 0, or
 * -ENOENT with the reason for steps that the session does not have.
 */
int window_bracket(const struct summary *totals, const struct window_name *name,
		   struct window *window, struct failure *why);

/* Makes those times exact. Returns 0, or -errno, perhaps with the reason. */
int window_locate(struct task *task, const struct window_name *name, struct window *window,
		  struct failure *why);

/* Moves the window's start up until the task's store has about so many events in it. 0 or -errno.
 */
int window_narrow(const struct task *task, struct window *window, uint64_t most_events);
