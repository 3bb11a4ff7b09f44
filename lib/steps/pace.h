/*
 * A session's steps, as part of its totals. Each node counts those of its lowest and its highest
 * rank. The job's are rank 0's, unless that has none, or runs ahead of the others as the first
 * stage of a pipeline can.
 */
#pragma once

#include "lib/base/memory.h"
#include "lib/steps/pacer.h"

enum pace_end {
	LOWEST_RANK,
	HIGHEST_RANK,
	PACE_ENDS
};

/* Zeroed, it finds steps unaided. */
struct pace {
	struct pacer *pacers[PACE_ENDS]; /* each may be NULL */
	char *pattern;			 /* of `step`, or NULL */
	bool is_told;	    /* it was counted from the store, so other patterns are stale */
	bool is_incomplete; /* some totals are from before steps were kept */
	bool is_off;
	int64_t active_ns; /* the end of the latest work */
	int64_t shift_ns;  /* of the events that are being added, if they are another node's */
};

static inline void pace_note_work(struct pace *pace, int64_t end_ns)
{
	if (end_ns + pace->shift_ns > pace->active_ns)
		pace->active_ns = clamp(end_ns + pace->shift_ns, 0, EVENT_TIME_LIMIT);
}

void pace_free(struct pace *pace);

/* The pacer that takes this process's events, or NULL. `now_ns` is about their time. */
struct pacer *pace_pacer_of(struct pace *pace, const struct process_info *process, int64_t now_ns);

/* A recording has begun; a process has left. */
void pace_break(struct pace *pace);
void pace_end_process(struct pace *pace, uint64_t process_key);

/* The pacer whose steps are the session's, or NULL if there are none. */
const struct pacer *pace_leader(const struct pace *pace);

/* The stored form. Merged into an empty pace, it counts on. Bad bytes set in->failed. */
void pace_put(struct buffer *out, const struct pace *pace);
void pace_merge(struct pace *pace, struct reader *in, int64_t shift_ns);
