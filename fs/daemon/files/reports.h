/*
 * Reports are the files that are made from events, and so may be slow or fail. A task makes each,
 * and the session keeps the latest few until its store changes. Any thread may use this, without
 * locks.
 */
#pragma once

#include "fs/daemon/session/caller.h"
#include "fs/daemon/session/session.h"
#include "lib/ctl/window.h"
#include "lib/timeline/task.h"

/* Appends the text, usually from timeline_open. Returns 0 or -errno, perhaps with details. */
typedef int report_fn(struct task *task, const struct window *window, struct buffer *out,
		      struct failure *why);

struct report {
	const char *name;
	report_fn *make;
	struct window window;
	const char *argument; /* for the task, or NULL */
};

struct reports *reports_new(void);
void reports_free(struct reports *reports);

/*
 * Fills an empty `out` with the report on what the store holds now. Readers who come together
 * share one task. Returns 0, or -errno with the reason; a failure is not kept.
 */
int report_read(struct session *session, const struct caller *caller, const struct report *report,
		struct buffer *out, struct failure *why);

/* For `stat`, which starts no task: the size of the text if that is kept, or else 0. */
size_t report_known_size(struct session *session, const struct report *report);
