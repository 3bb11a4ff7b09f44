/*
 * Reports are the files that are made from events, and so may be slow or fail. A task makes each,
 * and the session keeps the latest few until its store changes. Any thread may use this, without
 * locks.
 */
#pragma once

#include "fs/daemon/session/caller.h"
#include "fs/daemon/session/session.h"
#include "lib/ctl/window.h"
#include "lib/ctl/window_name.h"
#include "lib/timeline/task.h"
#include "lib/views/views.h"

/* Appends the text, usually from scan_open. Returns 0 or -errno, perhaps with details. */
typedef int report_fn(struct task *task, const struct window *window, struct buffer *out,
		      struct failure *why);

struct report {
	const char *name;
	report_fn *make;
	struct window window;
	const char *argument;		/* for the task, or NULL */
	struct window_name window_name; /* it sets the window's times */
	/* In place of `make`: a view of the window's own totals, perhaps with a gist of it. */
	void (*of_totals)(const struct view *view, struct buffer *out);
	bool has_gist;
	unsigned parts; /* of the totals that `make` reads, beside TASK_PARTS */
	/* How many of the latest events it reads at most; NULL for all of the window's. */
	uint64_t (*most_events)(size_t node_count);
};

struct reports *reports_new(void);
void reports_free(struct reports *reports);

/* Forgets the long texts. */
void reports_rest(struct reports *reports);

/*
 * Fills an empty `out` with the report on all nodes' events so far. Readers who come together
 * share one task. Returns 0, or -errno with the reason; a failure is not kept.
 */
int report_read(struct session *session, const struct caller *caller, const struct report *report,
		struct buffer *out, struct failure *why);

/* The same for a window's events.zst, which is not kept. Returns a descriptor, or -errno. */
int report_events(struct session *session, const struct caller *caller, const struct report *report,
		  struct failure *why);

/*
 * Each fills an empty `out` for gist_in, or leaves it so. The first takes a second or two at
 * most, and while the session records may give one from a moment ago. The second starts no task.
 */
void report_take_gist(struct session *session, const struct caller *caller, struct buffer *out);
void report_kept_gist(struct session *session, struct buffer *out);

/* For `stat`, which starts no task: the size of the text if that is kept, or else 0. */
size_t report_known_size(struct session *session, const struct report *report);
