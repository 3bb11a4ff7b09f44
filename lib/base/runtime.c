#include "lib/base/runtime.h"

#define LARGE_COUNT_SUFFIX "_c"

/* Each list ends with NULL. */
static const char *const calls_by_role[CALL_ROLE_COUNT][7] = {
	[CALL_OPENS_WORLD] = {"MPI_Init", "MPI_Init_thread"},
	[CALL_CLOSES_WORLD] = {"MPI_Finalize"},
	[CALL_EXCHANGES] = {"MPI_Sendrecv", "MPI_Sendrecv_replace"},
	[CALL_IS_BARRIER] = {"MPI_Barrier"},
	[CALL_SHARES_ALL_DATA] = {"MPI_Allreduce", "MPI_Allgather", "MPI_Alltoall"},
	[CALL_ABORTS] = {"MPI_Abort"},
	[CALL_NEEDS_NO_PEER] = {"MPI_File_read", "MPI_File_read_at", "MPI_File_write",
				"MPI_File_write_at", "MPI_File_delete", "MPI_Abort"},
};

static size_t stem_length(const struct name *call)
{
	const size_t suffix = strlen(LARGE_COUNT_SUFFIX);

	return call->length > suffix &&
			       !strcmp(call->text + call->length - suffix, LARGE_COUNT_SUFFIX)
		       ? call->length - suffix
		       : call->length;
}

bool call_has_role(const struct name *call, enum call_role role)
{
	const size_t length = stem_length(call);

	for (const char *const *known = calls_by_role[role]; *known; known++)
		if (!strncmp(*known, call->text, length) && !(*known)[length])
			return true;
	return false;
}

bool calls_are_alike(const struct name *a, const struct name *b)
{
	return stem_length(a) == stem_length(b) && !memcmp(a->text, b->text, stem_length(a));
}
