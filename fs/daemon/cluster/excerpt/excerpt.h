/*
 * A window's events from all nodes, for one task. On a head they go to a scratch store, so that
 * reading a window costs what the window holds, and the session's own store does not change.
 */
#pragma once

#include "fs/daemon/session/session.h"
#include "lib/ctl/window.h"
#include "lib/timeline/task.h"

struct excerpt {
	struct task *task;
	struct store *whole, *scratch; /* the second is NULL if the first has it all */
	char *path;
	bool is_partial; /* a node is out of reach, and might not be the next time */
};

/*
 * Until it is closed, the task's store has the window's events: if `most_events` is not 0, at least
 * about so many of the latest. It also tells the task of the nodes. The task has its totals, and no
 * lock is held. Returns 0, or -errno, perhaps with details; close it either way.
 */
int excerpt_open(struct excerpt *excerpt, struct session *session, struct task *task,
		 const struct window *window, uint64_t most_events, struct failure *why);
void excerpt_close(struct excerpt *excerpt);
