#include "fs/daemon/session/quota.h"

#include <errno.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdbool.h>

#include "lib/abi/limits.h"
#include "lib/base/map.h"

static struct {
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
	[QUOTA_TOTALS_BYTES] = {LIMIT_TOTALS_BYTES_PER_USER,
				"bytes of tables and names in the daemon", "`exit` some sessions"},
	[QUOTA_LARGE_COPIES] = {LIMIT_LARGE_COPIES_PER_USER, "copies at once", "try again"},
	[QUOTA_COPY_BYTES] = {LIMIT_COPY_BYTES_PER_USER, "bytes of copied tables", "try again"},
	[QUOTA_OPENINGS] = {LIMIT_OPENINGS_PER_USER, "archives being opened", "try again"},
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; /* guards these two; innermost */
static struct map users;				 /* by uid: an amount for each quota */
static uint64_t held_by_all[QUOTA_COUNT];
static pthread_cond_t returned[QUOTA_COUNT]; /* zeroed is as PTHREAD_COND_INITIALIZER */

void quota_set_limit(enum quota quota, uint64_t limit)
{
	quotas[quota].limit = limit;
}

uint64_t quota_limit(enum quota quota)
{
	return quotas[quota].limit;
}

static uint64_t *held_by(uid_t user, enum quota quota)
{
	uint64_t *amounts = map_get(&users, &user, sizeof(user), QUOTA_COUNT * sizeof(*amounts));

	return &amounts[quota];
}

int quota_take(uid_t user, enum quota quota, uint64_t amount, struct failure *why)
{
	pthread_mutex_lock(&lock);
	uint64_t *held = held_by(user, quota);
	const bool fits = *held <= quotas[quota].limit && amount <= quotas[quota].limit - *held;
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

void quota_await(uid_t user, enum quota quota)
{
	pthread_mutex_lock(&lock);

	uint64_t *held = held_by(user, quota);

	while (*held >= quotas[quota].limit)
		pthread_cond_wait(&returned[quota], &lock);
	++*held;
	held_by_all[quota]++;
	pthread_mutex_unlock(&lock);
}

void quota_change(uid_t user, enum quota quota, uint64_t before, uint64_t after)
{
	pthread_mutex_lock(&lock);
	*held_by(user, quota) += after - before;
	held_by_all[quota] += after - before;
	if (after < before)
		pthread_cond_broadcast(&returned[quota]);
	pthread_mutex_unlock(&lock);
}

void quota_return(uid_t user, enum quota quota, uint64_t amount)
{
	quota_change(user, quota, amount, 0);
}
