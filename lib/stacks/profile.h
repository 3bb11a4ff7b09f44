/* The `profile` file: a window's samples as folded stacks. */
#pragma once

#include "lib/ctl/window.h"
#include "lib/timeline/task.h"

int profile_report(struct task *task, const struct window *window, struct buffer *out,
		   struct failure *why);
