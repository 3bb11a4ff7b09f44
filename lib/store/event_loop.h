/*
 * A tight loop in a program makes the same few events round after round, and only such a loop makes
 * millions a second. In this form they are checked, coded and counted by their times alone.
 */
#pragma once

#include <stddef.h>

#include "lib/abi/event.h"

#define LOOP_MAX_EVENTS 16

struct event_time {
	int64_t ts, dur;
};

struct event_loop {
	const struct event *events; /* one round, of one process; their own times do not count */
	size_t length;
	const struct event_time *times; /* of each event, round after round */
	size_t rounds;
};

/* The totals need the other types in order, and a folded run of polls has a time in its fields. */
static inline bool event_can_loop(const struct event *event)
{
	const unsigned types = 1U << EVENT_CALL | 1U << EVENT_SEND | 1U << EVENT_RECV |
			       1U << EVENT_RANGE | 1U << EVENT_MARK | 1U << EVENT_COUNTER;

	return types >> event->type & 1 &&
	       (event->type != EVENT_CALL ||
		(!event->field[CALL_REPEAT].integer && !event->field[CALL_BUSY].integer));
}
