#include "fs/daemon/tidier.h"

#include <malloc.h>

#include "fs/daemon/cluster/nodes.h"
#include "fs/daemon/files/registry.h"
#include "fs/daemon/files/sweep/sweeps.h"
#include "fs/daemon/ingest/rest.h"
#include "fs/daemon/session/daemon.h"
#include "fs/daemon/session/log.h"

#define PERIOD_NS (500 * NS_PER_MS)
/* What is kept for readers goes at this look, if none has come since the first. */
#define IDLE_LOOKS 4
/* The registry's and the tidier's own. */
#define IDLE_REFERENCES 2
/* Freed memory goes back to the system at each lull, and on a busy node after so many looks. */
#define LOOKS_UNTIL_TRIM 10

/* Returns whether it will hold no less until it is used again. It passes over one that is stuck. */
static bool tidy(struct session *session)
{
	if (session->idle_looks >= IDLE_LOOKS)
		return true;

	bool is_at_rest = sweeps_expire(session->sweeps);

	if (pthread_mutex_trylock(&session->lock))
		return false;
	is_at_rest &= ingest_rest(session);
	pthread_mutex_unlock(&session->lock);
	if (!is_at_rest || session->references > IDLE_REFERENCES)
		session->idle_looks = 0;
	if (++session->idle_looks < IDLE_LOOKS)
		return false;
	nodes_rest(session->nodes);
	reports_rest(session->reports);
	log_rest(session->log);
	return true;
}

static bool tidy_all(void)
{
	struct session_list list = registry_list();
	bool are_at_rest = true;

	for (size_t i = 0; i < list.count; i++)
		are_at_rest &= tidy(list.sessions[i]);
	session_list_free(&list);
	return are_at_rest;
}

static void *run(void *unused)
{
	const struct timespec period = timespec_of(PERIOD_NS);
	bool are_at_rest = false, was_used = false;

	pthread_setname_np(pthread_self(), "tidier");
	for (unsigned looks = 1;; looks++) {
		const bool was_used_before = was_used;

		if (are_at_rest && !was_used)
			registry_was_used(true);
		nanosleep(&period, NULL);
		was_used = registry_was_used(false);
		are_at_rest = tidy_all();
		if ((!was_used && (was_used_before || are_at_rest)) ||
		    looks % LOOKS_UNTIL_TRIM == 0)
			malloc_trim(0);
	}
	return unused;
}

int tidier_start(void)
{
	return daemon_spawn(run, NULL);
}
