/*
 * Communicators. OTF2 names a peer by its position among the members, and any reader may look that
 * up. So whoever an event names is a member, whatever else is known, and positions are given last.
 */
#pragma once

#include "lib/export/otf2/locations.h"

/* Zero all but `locations`. */
struct communicators {
	struct locations *locations;
	struct map all; /* in the order of their OTF2_CommRef */
};

/* The world rank of a message's peer or a collective's root, or -1. */
static inline int32_t named_rank(const struct event *event)
{
	const int64_t rank = event->field[member_field(event->type)].integer;

	return rank >= 0 && rank < LIMIT_RANK ? (int32_t)rank : -1;
}

void communicators_free(struct communicators *communicators);

/* Learns from a `send`, `recv`, `coll` or `comm` event, and returns its communicator. */
OTF2_CommRef communicators_note(struct communicators *communicators, const struct event *event);

/* After the last event, and before the locations are arranged. */
void communicators_settle(struct communicators *communicators);

/* Of a world rank that an event has named as its peer or root. */
uint32_t communicators_position(const struct communicators *communicators, OTF2_CommRef ref,
				int32_t rank);

/* After the locations are. */
void communicators_define(const struct communicators *communicators);
