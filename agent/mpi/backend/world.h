/* What the backend knows of the running library. */
#pragma once

#include <pthread.h>

#include "agent/mpi/backend/table.h"

#define NO_EPOCH UINT64_MAX

/* Those that were complete when they were made. All but `open` is since that was last 0. */
struct instant_requests {
	uint64_t open;
	uint32_t first_call;
	bool are_mixed; /* others came from elsewhere than `first_call` */
	bool some_have_ended;
};

struct world {
	/*
	 * The agent_epoch that all of this is true for, or NO_EPOCH. Released
	 * after the rest: publishes it.
	 */
	_Atomic uint64_t epoch;
	bool threaded; /* MPI_THREAD_MULTIPLE, or there has been a session */
	struct comm *comm;
	/* Guards the tables and the objects in them, but only if `threaded`. */
	pthread_mutex_t lock;
	_Atomic uint64_t comms_version; /* never 0 once the world is known; read without the lock */
	struct table comms, windows, files, requests, messages, split_reads;
	struct entry *spare_requests;
	struct instant_requests instant_requests;
};

extern struct world world PER_ABI(world);

/* Whether the library is between MPI_Init and MPI_Finalize. */
bool world_runs(void) PER_ABI(world_runs);
/* Whether it is that, or has an open session. */
bool world_is_in_use(void) PER_ABI(world_is_in_use);

void world_add_session(MPI_Session handle) PER_ABI(world_add_session);
void world_remove_session(MPI_Session handle) PER_ABI(world_remove_session);

/* The job's processes, or the null group. Free it at once: it must not outlive its session. */
MPI_Group world_group(void) PER_ABI(world_group);

/*
 * An error that the agent's own questions meet is for the program's call to raise. So between
 * hush_begin and hush_end the library only returns it, if `holds`.
 */
struct hush {
	bool holds;
	bool has_displaced; /* the world's error handler, which was this: */
	MPI_Errhandler handler;
};

struct hush hush_by_handler(void) PER_ABI(hush_by_handler);

AGENT_INLINE struct hush hush_begin(void)
{
#ifndef OPEN_MPI
	if (!pmpi.raises_through_door)
		return hush_by_handler();
	mpi_self.is_hushed = true;
#endif
	/* Open MPI raises no request's error when it is asked after. */
	return (struct hush){.holds = true};
}

AGENT_INLINE void hush_end(struct hush hush)
{
#ifndef OPEN_MPI
	mpi_self.is_hushed = false;
#endif
	if (hush.has_displaced) {
		pmpi.Comm_set_errhandler(MPI_COMM_WORLD, hush.handler);
		pmpi.Errhandler_free(&hush.handler);
	}
}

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
