#include "agent/mpi/backend/world.h"

#include <errno.h>
#include <stdlib.h>

#include "agent/core/base/names.h"
#include "agent/core/runtime.h"
#include "agent/faults/faults.h"
#include "agent/mpi/backend/request.h"

#define NO_EPOCH UINT64_MAX

struct world world = {.epoch = NO_EPOCH, .lock = PTHREAD_MUTEX_INITIALIZER};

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
	if (!started)
		agent_log("MPI calls made without MPI_Init, as with MPI sessions, are not traced");
	return started && !finished;
}

/* The caller holds the lock. */
static bool learn(bool from_start)
{
	int level = MPI_THREAD_MULTIPLE;

	if (!world.comm) {
		pmpi.Query_thread(&level);
		pmpi.Comm_group(MPI_COMM_WORLD, &world.group);
		world.threaded = level == MPI_THREAD_MULTIPLE;
	}
	if (!requests_reset() || !comms_reset(from_start))
		return false;
	agent_saw_api(API_MPI);
	agent_set_rank(world.comm->rank, world.comm->size);
	agent_set_status(STATUS_MPI_STARTED, true);
	faults_mpi_started();
	if (!from_start)
		agent_log(
			"MPI was running before the tracing began: receives posted earlier are not recorded, and collectives on earlier communicators are numbered from here");
	return true;
}

bool world_learn(const struct agent_thread *thread, bool from_start)
{
	if (atomic_load_explicit(&world.epoch, memory_order_acquire) == thread->epoch)
		return true;
	if (!world_runs())
		return false;
	pthread_mutex_lock(&world.lock);
	const bool known = world.epoch == thread->epoch || learn(from_start);

	if (known)
		atomic_store_explicit(&world.epoch, thread->epoch, memory_order_release);
	pthread_mutex_unlock(&world.lock);
	return known;
}

void world_end(void)
{
	world.epoch = NO_EPOCH;
	agent_set_status(STATUS_MPI_FINISHED, true);
}
