/*
 * Pairs each send with its receive. Messages with one envelope arrive in order, so the nth send
 * goes with the nth receive. But a recording may begin with messages in flight, whose receives must
 * be passed over. A first pass, the rehearsal, counts them: they are the receives that end while no
 * send is in flight. The counts start afresh wherever events may be missing. See docs/exports.md.
 */
#pragma once

#include "lib/timeline/envelopes.h"
#include "lib/timeline/timeline.h"

struct arrival {
	struct event recv;
	const struct timeline_thread *thread;
	uint64_t arrow; /* what matcher_add gave its send, or 0 */
};

struct matcher {
	bool is_overwhelmed; /* by too many messages in flight: it pairs no more */

	const struct timeline *timeline;
	bool is_rehearsing;
	struct map ranks;
	struct rank_state **rank_of; /* by a process's index */
	struct envelopes envelopes;
	struct heap receiving; /* by their ends; a value is a struct arrival's address */
	uint64_t serial;
	uint64_t recording; /* from 1; it changes wherever all ranks may have missed events */
};

/* Makes a pass over the timeline. Returns 0 or -errno; close it either way. */
int matcher_open(struct matcher *matcher, struct timeline *timeline);
void matcher_close(struct matcher *matcher);

/*
 * In the next pass, take the arrivals up to each event's start and then add the event. A send may
 * get a number for its arrow, from 1; all else gets 0.
 */
bool matcher_take_arrival(struct matcher *matcher, int64_t until_ns, struct arrival *arrival);
uint64_t matcher_add(struct matcher *matcher, const struct event *event,
		     const struct timeline_thread *thread);
