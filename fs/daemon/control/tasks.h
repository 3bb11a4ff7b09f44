/*
 * Running slow work: exports, reports and the sizing of events.zst. Each task has a thread of low
 * priority and holds none of the session's locks, so it delays neither the drain nor other readers.
 */
#pragma once

#include "fs/daemon/session/caller.h"
#include "fs/daemon/session/session.h"
#include "lib/timeline/task.h"

/* Each kind takes turns by itself, so that long exports hold up no reader. */
enum task_kind {
	TASK_EXPORT,
	TASK_READ,
	TASK_CHECK, /* the watcher's */
	TASK_GIST,
	TASK_KIND_COUNT
};

struct task_order {
	struct session *session;
	const struct caller *caller;
	enum task_kind kind;
	const char *what;   /* for the reason: "cannot make WHAT" */
	const char *folder; /* NULL for the session's */
	int64_t limit_ns;   /* from when its turn comes, or 0 */
	/* The task has begun, as one stage. Returns 0 or -errno, perhaps with details in `why`. */
	int (*work)(struct task *task, void *context, struct failure *why);
	void *context;
};

/* False once the caller has left or the session is removed. It tells the caller of the progress. */
bool task_is_wanted(const void *order, int thousandths);

/* Waits for a turn and for the work. Returns 0, or -errno with the reason, such as -ECANCELED. */
int task_run(const struct task_order *order, struct failure *why);
