/* What each user holds of the daemon, so that none can exhaust it for the others. */
#pragma once

#include <stdint.h>
#include <sys/types.h>

#include "lib/base/failure.h"

enum quota {
	QUOTA_SESSIONS,
	QUOTA_CONNECTIONS,
	QUOTA_MOUNT_REQUESTS, /* being served, each by one of the mount's workers */
	QUOTA_MAPPINGS,
	QUOTA_RING_BYTES,
	QUOTA_OPEN_BYTES,   /* of the snapshots and cursors behind open files */
	QUOTA_TOTALS_BYTES, /* in memory, of the sessions that the user owns */
	QUOTA_LARGE_COPIES, /* of those totals, that are being made */
	QUOTA_COPY_BYTES,   /* of those that reports and sweeps hold */
	QUOTA_OPENINGS,	    /* of archives, each of which may be sending a large frame */
	QUOTA_COUNT
};

/* Before any is taken. */
void quota_set_limit(enum quota quota, uint64_t limit);
uint64_t quota_limit(enum quota quota);

/* Returns 0, or -EDQUOT with the reason. An amount of 0 asks whether the user is within it. */
int quota_take(uid_t user, enum quota quota, uint64_t amount, struct failure *why);
void quota_return(uid_t user, enum quota quota, uint64_t amount);

/* Takes one, as soon as that fits. */
void quota_await(uid_t user, enum quota quota);

/* For what cannot be refused: it may put the user past the limit. */
void quota_change(uid_t user, enum quota quota, uint64_t before, uint64_t after);
