/*
 * Counting one process's steps as its events are drained. While it searches, it keeps the events
 * and takes the best period so far. Once that has proved itself, an event costs two comparisons.
 */
#pragma once

#include "lib/steps/hearing.h"
#include "lib/steps/phase.h"

#define MOST_PHASES 64
#define KNOWN_NAMES 64

struct pacer {
	/* It wants the events that are like the marker's last, or begin after these times. */
	const struct name *marker_name, *marker_site;
	enum event_type marker_type;
	int64_t wake_ns[MARKER_KIND_COUNT];
	/* For so many more steps only the marker matters, unless it stays away for `patience_ns`.
	 */
	unsigned quick_steps;
	int64_t patience_ns;

	const char *pattern; /* of `step`, or NULL; its owner keeps it */
	uint64_t process_key, job;
	int32_t rank;
	bool has_ended;
	int64_t shift_ns;
	struct phase *phases; /* the last may have no steps yet */
	size_t phase_count;

	struct marker marker;
	struct marker_count count;
	bool is_open;	   /* the marker's next step belongs to the last phase */
	bool is_searching; /* all goes to `search` */
	bool is_tentative; /* the search made the last phase, and may replace it */
	struct hearing search;
	struct hearing outer;  /* what may yet turn out to repeat around the marker's steps */
	unsigned outer_kinds;  /* a bit for each kind that goes there */
	unsigned failures;     /* of searches with a full list */
	int64_t deaf_until_ns; /* after many of those */
	uint64_t heard_count;
	int64_t heard_ns;
	bool has_start;	  /* it has heard the world open */
	int64_t ready_ns; /* where a first step would begin, or INT64_MIN */
	bool is_ready_by_range;

	struct paced_name {
		const struct name *name;
		uint64_t sign, sign_without_digits;
		bool is_named, is_optimizer, opens_world, is_barrier;
	} known[KNOWN_NAMES];
};

struct pacer *pacer_new(const char *pattern);
void pacer_free(struct pacer *pacer);

/* Turns to another process. The steps so far stay, and the numbers go on from them. */
void pacer_follow(struct pacer *pacer, uint64_t process_key, uint64_t job, int32_t rank);

/* Takes up counting where the last phase ends, as after a daemon's restart. */
void pacer_resume(struct pacer *pacer, bool is_open, uint32_t since_step);

/* Forgets the steps of the present process, which gives way to another of its job. */
void pacer_forget(struct pacer *pacer);

/* The recording or the process has stopped, so no step spans this moment. */
void pacer_break(struct pacer *pacer);

/* What it needs of an event. The names must outlast it. */
struct pacer_event {
	enum event_type type;
	int32_t tid;
	int64_t ts, end_ns;
	const struct name *name, *site;
	int64_t detail; /* a message's peer, or a collective's bytes */
};
void pacer_hear(struct pacer *pacer, const struct pacer_event *event);

/* The same for an event of the marker's, while there are `quick_steps`. */
void pacer_count_quickly(struct pacer *pacer, int64_t ts, int64_t end_ns);

/* Inline, so that the drain can keep its event in registers. */
ALWAYS_INLINE void pacer_add(struct pacer *pacer, enum event_type type, const struct event *event)
{
	const enum marker_kind kind = marker_kind_of(type);

	if ((!kind && type != EVENT_MARK) || event->flags & EVENT_UNFINISHED)
		return;

	const bool is_like_marker = event->name == pacer->marker_name &&
				    event->site == pacer->marker_site && type == pacer->marker_type;

	if (is_like_marker && pacer->quick_steps && event->tid == pacer->marker.tid)
		pacer_count_quickly(pacer, event->ts, event->ts + event->dur);
	else if (is_like_marker || event->ts > pacer->wake_ns[kind])
		pacer_hear(pacer, &(struct pacer_event){
					  type, event->tid, event->ts, event->ts + event->dur,
					  event->name, event->site,
					  type == EVENT_COLL	? event->field[COLL_BYTES].integer
					  : kind == MARKER_TALK ? event->field[MESSAGE_PEER].integer
								: 0});
}

/* The last phase that has steps, or NULL. */
const struct phase *pacer_last_phase(const struct pacer *pacer);

/* Whether the present process has steps that are no longer in doubt. */
bool pacer_is_settled(const struct pacer *pacer);

/* The time that its steps cover. */
int64_t pacer_length_ns(const struct pacer *pacer);
