/* The `profile` file: a window's samples as folded stacks. */
#pragma once

#include "lib/ctl/window.h"
#include "lib/timeline/task.h"

int profile_report(struct task *task, const struct window *window, struct buffer *out,
		   struct failure *why);

/* For each rank that has samples: its number, and its profile as counted bytes. */
int profile_of_each_rank(struct task *task, const struct window *window, struct buffer *out,
			 struct failure *why);
