/* The last few looks at a session. */
#pragma once

#include "lib/client/client.h"
#include "lib/views/snapshot.h"

/* "Recent" spans this many intervals. */
#define RECENT_INTERVALS 5

struct look {
	struct snapshot snapshot;
	int64_t monotonic_ns;
};

/* A rank's oldest call in flight. */
struct call_in_flight {
	double age_ns;
	char name[48];
};

struct watch {
	struct daemon_place place;
	const char *session;
	struct look looks[RECENT_INTERVALS + 1]; /* newest first */
	size_t look_count;
	struct buffer status, hang, alerts, why, devices, counters;
	char *state;		/* NULL until a look succeeds */
	struct map calls;	/* by rank */
	struct failure trouble; /* why the last look failed, or empty */
};

/* A failed look leaves the earlier ones as they were. */
void watch_look(struct watch *watch);
bool watch_is_recording(const struct watch *watch);
void watch_free(struct watch *watch);
