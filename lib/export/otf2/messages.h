/*
 * Messages, collectives and requests as OTF2's records. A request's end is written only if its
 * start was, so a receive that was posted before the window is a plain one.
 */
#pragma once

#include "lib/export/otf2/records.h"

/* Zero `requests` and `ended`. */
struct messages {
	struct records *records;
	struct terms *terms;
	struct communicators *communicators;
	struct map requests;
	size_t ended; /* of those, since the map was last cleared of them */
};

/* For a `send`, `recv`, `coll`, `call` or `request` event, at the location of its call. */
void messages_add(struct messages *messages, const struct event *event,
		  const struct timeline_thread *thread, uint64_t location);
