/* A session's files. One table drives lookup, listing, `help` and `gputrace cat`. */
#pragma once

#include "fs/daemon/files/reports.h"
#include "lib/views/views.h"

enum file_kind {
	FILE_TEXT,
	FILE_CONTROL, /* text that takes commands */
	FILE_REPORT,  /* text that is made from events, by `of_events` */
	FILE_STACKS,  /* text that is read from the processes */
	FILE_EVENTS,
	FILE_FOLLOW,
	FILE_RANK_FOLDER,
	FILE_EXPORT_FOLDER,
	FILE_WINDOW_FOLDER,
};

struct session_file {
	const char *name;
	const char *help; /* NULL for one that only the command reads */
	/* Text comes from one of these four. */
	void (*of_session)(struct session *session, struct buffer *out);
	void (*of_live)(const struct live_state *state, struct buffer *out);
	void (*of_totals)(const struct view *view, struct buffer *out);
	report_fn *of_events;
	report_fn *of_each_rank; /* its texts in rank/N/ at once: each a rank, and counted bytes */
	uint64_t (*most_events)(size_t node_count); /* as in struct report */
	unsigned parts; /* of the totals: those that it reads, for a report beside TASK_PARTS */
	enum file_kind kind;
	bool is_per_rank;    /* it is in rank/N/ too */
	bool awaits_watcher; /* an `open` first lets it judge the jobs that have ended */
	bool grows;	     /* lines are added at its end, and reach those who have it open */
	bool has_gist;	     /* its view has a gist, if one can be had quickly */
	bool is_unlisted;    /* it can only be named */
	bool is_for_whole_session; /* though it is made from totals or events */
};

extern const struct session_file session_files[];
extern const size_t session_file_count;

bool file_is_in_windows(const struct session_file *file);

/* The content as of now of text that is no report. `rank` may be ALL_RANKS, and `gist` NULL. */
void file_render(const struct session_file *file, struct session *session, int32_t rank,
		 const struct gist *gist, struct buffer *out);

/* The same from a copy of the totals. It sets the view's session and time. */
void file_render_totals(const struct session_file *file, const struct session *session,
			struct view view, struct buffer *out);
