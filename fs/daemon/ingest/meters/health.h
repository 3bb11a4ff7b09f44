/* Makes a session's `device` events and alerts of the monitor's readings. With the session's lock.
 */
#pragma once

#include "fs/daemon/ingest/meters/monitor.h"
#include "fs/daemon/session/session.h"

/* What the session has taken so far. Zeroed, it is nothing. */
struct health {
	uint64_t serials[LIMIT_DEVICES];
	int64_t since_ns; /* CLOCK_MONOTONIC; an XID from before is no news */
	bool has_matched; /* a process has been seen to use one of the devices */
};

void health_take(struct health *health, struct session *session, const struct sighting *sightings,
		 size_t count);
