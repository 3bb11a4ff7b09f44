/* Something that gputrace noticed by itself: one row of `alerts`. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "lib/base/buffer.h"

/* Stored on disk: append, never reorder. */
enum alert_kind {
	ALERT_HANG,
	ALERT_RESUMED,
	ALERT_DIED,
	ALERT_MISMATCH,
	ALERT_UNRECEIVED,
	ALERT_LEAK,
	ALERT_UNSAFE,
	ALERT_ERROR,
	ALERT_SLOWDOWN,
	ALERT_RECOVERED,
	ALERT_DEVICE,
	ALERT_BLIND,
	ALERT_KIND_COUNT
};
extern const char *const alert_kind_names[ALERT_KIND_COUNT];

/* Whoever takes one copies it. */
struct alert {
	enum alert_kind kind;
	/*
	 * From alert_key. A session has one row for each kind and key, so make it of what names the
	 * cause alike on every node and after a restart: the job, sites and calls, but no time.
	 */
	uint64_t key;
	uint64_t job;	      /* as in struct process_info, or 0 */
	const int32_t *ranks; /* those at fault, in any order; there may be none */
	size_t rank_count;
	const char *site;	/* NULL or empty if none is known */
	const char *text;	/* sentences on one line, not escaped */
	int64_t lasted_ns;	/* how long a hang or a slowdown had gone on by its date */
	int64_t age_ns;		/* it is dated this long before the present */
	bool is_local;		/* it rests on a part of a job, of which a head knows better */
	const char *postmortem; /* for that file, or NULL */
	const char *graph; /* a hang's, as `waits.dot`; it is kept with the postmortem. Or NULL */
};

/* Never 0. */
uint64_t alert_key(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Appends lines of escaped text as the one plain line that an alert's text is. */
void alert_text_of_lines(struct buffer *out, const char *lines);

/* The kind that says that this one is over, or ALERT_KIND_COUNT. */
static inline enum alert_kind alert_kind_ending(enum alert_kind kind)
{
	return kind == ALERT_HANG	? ALERT_RESUMED
	       : kind == ALERT_SLOWDOWN ? ALERT_RECOVERED
					: ALERT_KIND_COUNT;
}

/* Where a check outside the daemon sends what it finds. */
struct alert_sink {
	void (*raise)(void *context, const struct alert *alert);
	void *context;
};
