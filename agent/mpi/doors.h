/*
 * How an MPI call reaches a backend, whatever the library's ABI.
 *
 * The library's MPI_X and PMPI_X each have a door. The second catches Fortran bindings, and what
 * PMPI tools pass on. A call is traced at the first door that it meets.
 */
#pragma once

#include "agent/hook/hook.h"

enum mpi_function_id {
#define MPI_FUNCTION(name, args) MPI_FN_##name,
#include "agent/mpi/functions.def"
	MPI_FUNCTION_COUNT
};

/* Stands for any signature. */
typedef void (*mpi_function)(void);

/* For copies of request arrays, and for statuses that the program ignores. It is from malloc. */
struct scratch {
	void *memory;
	size_t bytes;
};

/* MPICH runs error handlers through this function, which it exports. */
#define RAISE_ERROR_NAME "MPIR_Err_return_comm"

struct mpi_thread {
	/*
	 * The stack frame of the wrapper that the thread is in, or 0. A call from a deeper frame is
	 * nested. Unlike a depth count, this recovers when an error handler throws or jumps out.
	 */
	uintptr_t frame;
	uint32_t call_name; /* of its latest call, with the site */
	bool is_hushed;	    /* the agent is asking the library: errors are returned, not raised */
	/* The communicator last looked up, which holds until the table changes. */
	struct comm *comm;
	uintptr_t comm_handle;
	uint64_t comms_version;
	struct scratch scratch;
	int raised; /* by MPICH, since the latest call that takes several requests began */
	uint32_t empty_testalls; /* since the last one that succeeded */
};

/* The wrappers for one ABI. */
struct mpi_backend {
	/* Takes what it needs from the library. False if something is missing. */
	bool (*bind)(const struct hook_library *library);
	uint32_t class_mask;		      /* the bits of an error's code that give its class */
	const char *(*name_error)(int class); /* NULL for a rare one */
	mpi_function wrappers[MPI_FUNCTION_COUNT]; /* NULL where its header lacks the function */
};

extern AGENT_LOCAL _Thread_local struct mpi_thread mpi_self;

/* Tells the daemon of an error, which may end the process before any event can. */
void mpi_begin_raising(uint32_t call, int code, const char *text);

/* The library's function, for one that the program did not call itself. */
mpi_function mpi_real(enum mpi_function_id id);

/* Makes the thread's scratch memory at least this big, without keeping its content. */
bool mpi_grow_scratch(size_t bytes);
