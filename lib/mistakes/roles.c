#include "lib/mistakes/roles.h"

#include <fnmatch.h>

#include "lib/base/memory.h"
#include "lib/base/runtime.h"

#define NCCL_IN_PROGRESS 7
#define GPU_RUNTIME_UNLOADING 4 /* of CUDA and HIP, for calls from exit handlers */

static bool matches(const char *pattern, const struct name *call)
{
	return !fnmatch(pattern, call->text, FNM_EXTMATCH);
}

unsigned roles_of(const struct name *call)
{
	static const struct {
		const char *pattern;
		enum role_flag role;
	} rows[] = {
		{"MPI_@(Irecv|Imrecv|Isendrecv)*", ROLE_POSTS_RECEIVE},
		{"MPI_@(*[Pp]robe|Mrecv*|Test*|Waitany|Waitsome|Request_get_status*|Cancel)",
		 ROLE_CHOOSES},
		{"MPI_Cancel", ROLE_CANCELS},
		{"MPI_P@(send|recv)_init", ROLE_PARTITIONS},
		{"MPI_Wait?(all)", ROLE_WAITS},
		{"MPI_@(Send|Isend)?(_c)", ROLE_STANDARD_SEND},
		{"MPI_@(Ssend|Issend)?(_c)", ROLE_SYNCHRONOUS_SEND},
		{"MPI_@(N|In)eighbor_*", ROLE_NEIGHBOURLY},
		{"MPI_@(Wait|Test)*", ROLE_TAKES_REQUESTS},
		{"MPI_File_*", ROLE_ON_FILE},
	};
	unsigned roles = ROLE_KNOWN;

	for (size_t i = 0; i < COUNT_OF(rows); i++)
		roles |= matches(rows[i].pattern, call) ? rows[i].role : 0;
	if (call_has_role(call, CALL_IS_BARRIER) || call_has_role(call, CALL_SHARES_ALL_DATA))
		roles |= ROLE_SYNCHRONIZES;
	return roles | (call_has_role(call, CALL_OPENS_WORLD) ? ROLE_OPENS : 0) |
	       (call_has_role(call, CALL_CLOSES_WORLD) ? ROLE_CLOSES : 0);
}

bool error_is_fault(enum api api, const struct name *call, int64_t error)
{
	/* It has waited in vain, through another rank's fault. */
	if (api_has(api, TRAIT_IN_BACKGROUND))
		return false;
	if (api_communicates_on_host(api))
		return !matches("MPI_@(File_@(open|delete|set_@(info|atomicity)|preallocate|"
				"*_shared)|Lookup_name|Comm_connect|Win_@(create|allocate)*)",
				call);
	if (api_has(api, TRAIT_COMMUNICATES))
		return error != NCCL_IN_PROGRESS;
	/* Programs try allocations, builds and queries until one works, but not their work. */
	return error != GPU_RUNTIME_UNLOADING &&
	       matches("*@(Launch|Synchronize|Memcpy|Memset|clEnqueue|clFinish|clWaitFor|"
		       "InvokeKernel|QueueSync)*",
		       call);
}
