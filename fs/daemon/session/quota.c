#include "fs/daemon/session/quota.h"

#include <errno.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdbool.h>

#include "lib/abi/limits.h"
#include "lib/base/map.h"

static const struct {
	uint64_t limit;
	const char *what, *fix;
} quotas[QUOTA_COUNT] = {
	[QUOTA_SESSIONS] = {LIMIT_SESSIONS_PER_USER, "sessions", "remove some with `gputrace rm`"},
	[QUOTA_CONNECTIONS] = {LIMIT_CONNECTIONS_PER_USER, "processes and connections", "end some"},
	[QUOTA_MOUNT_REQUESTS] = {LIMIT_MOUNT_REQUESTS_PER_USER, "requests at once", "try again"},
	[QUOTA_MAPPINGS] = {LIMIT_MAPPINGS_PER_USER, "traced processes and threads", "end some"},
	[QUOTA_RING_BYTES] = {LIMIT_RING_BYTES_PER_USER, "bytes of rings",
			      "set a smaller `buffer`"},
	[QUOTA_OPEN_BYTES] = {LIMIT_SNAPSHOT_BYTES_PER_USER, "bytes of open files", "close some"},
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; /* guards these two; innermost */
static struct map users;				 /* by uid: an amount for each quota */
static uint64_t held_by_all[QUOTA_COUNT];

static uint64_t *held_by(uid_t user, enum quota quota)
{
	uint64_t *amounts = map_get(&users, &user, sizeof(user), QUOTA_COUNT * sizeof(*amounts));

	return &amounts[quota];
}

int quota_take(uid_t user, enum quota quota, uint64_t amount, struct failure *why)
{
	pthread_mutex_lock(&lock);
	uint64_t *held = held_by(user, quota);
	const bool fits = amount <= quotas[quota].limit - *held;
	const uint64_t for_all = quota == QUOTA_MAPPINGS ? LIMIT_MAPPINGS : UINT64_MAX;
	const bool fits_all = amount <= for_all - held_by_all[quota];

	if (fits && fits_all) {
		*held += amount;
		held_by_all[quota] += amount;
	}
	pthread_mutex_unlock(&lock);
	if (fits && !fits_all)
		return FAIL(why, EDQUOT, "all users together may have at most %" PRIu64 " %s",
			    for_all, quotas[quota].what);
	return fits ? 0
		    : FAIL(why, EDQUOT, "a user may have at most %" PRIu64 " %s: %s",
			   quotas[quota].limit, quotas[quota].what, quotas[quota].fix);
}

void quota_return(uid_t user, enum quota quota, uint64_t amount)
{
	pthread_mutex_lock(&lock);
	*held_by(user, quota) -= amount;
	held_by_all[quota] -= amount;
	pthread_mutex_unlock(&lock);
}
