/*
 * How an MPI call reaches a backend, whatever the library's ABI.
 *
 * Each function has two doors, MPI_X and PMPI_X. The second catches Fortran bindings and PMPI tools
 * that come before the agent. A door leads on to the next definition of its own name, so tools that
 * come after the agent still run; the call is traced at the first door that it meets.
 */
#pragma once

#include "agent/core/agent.h"

enum mpi_function_id {
#define MPI_FUNCTION(name, args) MPI_FN_##name,
#include "agent/mpi/functions.def"
	MPI_FUNCTION_COUNT
};

/* Stands for any signature. */
typedef void (*mpi_function)(void);

struct mpi_door {
	/* The backend's wrapper, or else `next`. Released last: publishes the rest. */
	_Atomic(mpi_function) target;
	mpi_function next;
	uint32_t name;
	bool profiling; /* it is PMPI_X */
};

struct mpi_thread {
	const struct mpi_door *door; /* the one that the latest call came through */
	/*
	 * The stack frame of the wrapper that the thread is in, or 0. A call from a deeper frame is
	 * nested. Unlike a depth count, this recovers when an error handler throws or jumps out.
	 */
	uintptr_t frame;
	/* The communicator last looked up, which holds until the table changes. */
	struct comm *comm;
	uintptr_t comm_handle;
	uint64_t comms_version;
	void *scratch;
	size_t scratch_bytes;
	uint32_t empty_testalls; /* since the last one that succeeded */
};

/* The wrappers for one ABI. */
struct mpi_backend {
	/* Takes what it needs from the library. False if something is missing. */
	bool (*bind)(void *library);
	mpi_function wrappers[MPI_FUNCTION_COUNT]; /* NULL where its header lacks the function */
};

extern AGENT_LOCAL _Thread_local struct mpi_thread mpi_self;
extern AGENT_LOCAL struct mpi_door mpi_doors[MPI_FUNCTION_COUNT][2];

/* Opens a door on its first use, and returns its target. */
mpi_function mpi_open_door(enum mpi_function_id id, bool profiling);

/* What lies behind a door that the program did not call itself. */
mpi_function mpi_next(enum mpi_function_id id, bool profiling);

/* Makes the thread's scratch memory at least this big, without keeping its content. */
bool mpi_grow_scratch(size_t bytes);
