#include "agent/mpi/backend/abi.h"

struct pmpi pmpi;

bool abi_bind(const struct hook_library *library)
{
	bool complete = true;

#define BIND_FUNCTION(name) \
	complete &= (pmpi.name = hook_library_find(library, "PMPI_" #name)) != NULL;
#define BIND_OBJECT(name) complete &= (pmpi.name = hook_library_object(library, #name)) != NULL;
	ABI_FUNCTIONS(BIND_FUNCTION)
	ABI_OBJECTS(BIND_OBJECT)
	pmpi.sizes_are_in_place = complete && size_in_place(MPI_DOUBLE) == sizeof(double) &&
				  size_in_place(MPI_PACKED) == 1;
	return complete;
}

/* MPICH raises a failed request's error on the world, and does so again in the program's call. */
bool abi_may_peek(void)
{
#ifdef OPEN_MPI
	return true;
#else
	MPI_Errhandler handler;

	if (pmpi.Comm_get_errhandler(MPI_COMM_WORLD, &handler) != MPI_SUCCESS)
		return false;
	if (handler == MPI_ERRORS_ARE_FATAL || handler == MPI_ERRORS_RETURN)
		return true;
	pmpi.Errhandler_free(&handler);
	return false;
#endif
}
