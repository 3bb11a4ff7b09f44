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
	QUOTA_OPEN_BYTES, /* of the snapshots and cursors behind open files */
	QUOTA_COUNT
};

/* Returns 0, or -EDQUOT with the reason. */
int quota_take(uid_t user, enum quota quota, uint64_t amount, struct failure *why);
void quota_return(uid_t user, enum quota quota, uint64_t amount);
