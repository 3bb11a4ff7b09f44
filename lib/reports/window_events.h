#pragma once

#include "lib/ctl/window.h"
#include "lib/timeline/task.h"

/* A window's events.zst, in a file that has no name. Returns its descriptor, or -errno. */
int window_events(struct task *task, const struct window *window);
