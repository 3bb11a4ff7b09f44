#include "agent/mpi/backend/abi.h"

#include "agent/mpi/callers.h"

struct pmpi pmpi;

bool abi_bind(const struct hook_library *library)
{
	bool complete = true;

#define BIND_FUNCTION(name) \
	complete &= (pmpi.name = hook_library_find(library, "PMPI_" #name)) != NULL;
#define BIND_OBJECT(name) complete &= (pmpi.name = hook_library_object(library, #name)) != NULL;
	ABI_FUNCTIONS(BIND_FUNCTION)
	ABI_OBJECTS(BIND_OBJECT)
	pmpi.Group_from_session_pset = hook_library_find(library, "PMPI_Group_from_session_pset");
#ifdef MPICH
	pmpi.raises_through_door = mpi_library_imports(library, RAISE_ERROR_NAME);
	/* MPICH 5 does. The versions that lack this function of MPI 4.1 are taken to be like 4.0.
	 */
	pmpi.peek_ends_persistent = hook_library_find(library, "PMPI_Request_get_status_all");
#endif
	pmpi.sizes_are_in_place = complete && size_in_place(MPI_DOUBLE) == sizeof(double) &&
				  size_in_place(MPI_PACKED) == 1;
	return complete;
}
