/* What the backend knows of the running library. */
#pragma once

#include <pthread.h>

#include "agent/mpi/backend/table.h"

struct world {
	/*
	 * The agent_epoch that all of this is true for, or a value that no epoch has. Released
	 * after the rest: publishes it.
	 */
	_Atomic uint64_t epoch;
	bool threaded; /* MPI_THREAD_MULTIPLE */
	struct comm *comm;
	MPI_Group group;
	/* Guards the tables and the objects in them, but only if `threaded`. */
	pthread_mutex_t lock;
	_Atomic uint64_t comms_version; /* never 0 once the world is known; read without the lock */
	struct table comms, windows, files, requests, messages;
	struct entry *spare_requests;
};

extern struct world world PER_ABI(world);

/*
 * Forgets every handle and learns the world anew, unless it is current. `from_start` says that no
 * call has been missed. False if the library is not running.
 */
bool world_learn(const struct agent_thread *thread, bool from_start) PER_ABI(world_learn);
void world_end(void) PER_ABI(world_end);

/* Whether the library is between MPI_Init and MPI_Finalize. */
bool world_runs(void) PER_ABI(world_runs);

AGENT_INLINE void world_lock(void)
{
	if (caa_unlikely(world.threaded))
		pthread_mutex_lock(&world.lock);
}

AGENT_INLINE void world_unlock(void)
{
	if (caa_unlikely(world.threaded))
		pthread_mutex_unlock(&world.lock);
}

/* Allocates without changing errno. A failure costs events, so it is reported. */
void *world_alloc(size_t bytes) PER_ABI(world_alloc);
