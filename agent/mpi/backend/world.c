#include "agent/mpi/backend/world.h"

#include <errno.h>
#include <stdlib.h>

#include "agent/core/base/names.h"
#include "agent/core/runtime.h"

struct world world = {.epoch = NO_EPOCH, .lock = PTHREAD_MUTEX_INITIALIZER};

/* The open MPI sessions, which the lock guards. It may be taken under the world's. */
static struct entry *sessions;
static pthread_mutex_t sessions_lock = PTHREAD_MUTEX_INITIALIZER;

void *world_alloc(size_t bytes)
{
	const int saved = errno;
	void *memory = calloc(1, bytes);

	errno = saved;
	if (!memory) {
		agent_log("out of memory: some MPI messages are not recorded");
		agent_count_lost(1);
	}
	return memory;
}

bool world_runs(void)
{
	int started = 0, finished = 0;

	pmpi.Initialized(&started);
	pmpi.Finalized(&finished);
	return started && !finished;
}

bool world_is_in_use(void)
{
	pthread_mutex_lock(&sessions_lock);
	const bool has_session = sessions;

	pthread_mutex_unlock(&sessions_lock);
	return has_session || world_runs();
}

void world_add_session(MPI_Session handle)
{
	struct entry *session = world_alloc(sizeof(*session));

	if (!session)
		return;
	pthread_mutex_lock(&sessions_lock);
	/* Each session has a thread level of its own, and any thread may open one. */
	if (!world.threaded)
		world.threaded = true;
	*session = (struct entry){.next = sessions, .handle = (uintptr_t)handle};
	sessions = session;
	pthread_mutex_unlock(&sessions_lock);
}

void world_remove_session(MPI_Session handle)
{
	pthread_mutex_lock(&sessions_lock);
	struct entry **link = &sessions;

	while (*link && (*link)->handle != (uintptr_t)handle)
		link = &(*link)->next;

	struct entry *session = *link;

	if (session)
		*link = session->next;
	pthread_mutex_unlock(&sessions_lock);
	free(session);
}

MPI_Group world_group(void)
{
	MPI_Group group = MPI_GROUP_NULL;

	if (world_runs()) {
		pmpi.Comm_group(MPI_COMM_WORLD, &group);
		return group;
	}
	pthread_mutex_lock(&sessions_lock);
	if (sessions)
		pmpi.Group_from_session_pset((MPI_Session)sessions->handle, "mpi://WORLD", &group);
	pthread_mutex_unlock(&sessions_lock);
	return group;
}

/* MPICH raises on the world. Another thread's errors must not meet a changed handler there. */
struct hush hush_by_handler(void)
{
	struct hush hush = {0};

	if (!world_runs() || pmpi.Comm_get_errhandler(MPI_COMM_WORLD, &hush.handler) != MPI_SUCCESS)
		return hush;
	hush.has_displaced = !world.threaded && hush.handler != MPI_ERRORS_RETURN;
	hush.holds = hush.has_displaced || hush.handler == MPI_ERRORS_RETURN;
	if (hush.has_displaced)
		pmpi.Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
	else
		pmpi.Errhandler_free(&hush.handler);
	return hush;
}
