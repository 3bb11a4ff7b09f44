#include "lib/analysis/capture/roles.h"

#include <fnmatch.h>

#include "lib/base/runtime.h"

/* In each table the first pattern that matches counts, and the last matches all. */
struct rule {
	const char *pattern;
	unsigned answer;
};

static const struct rule communicating_calls[] = {
	{"MPI_Init*", ROLE_OPENS},
	{"MPI_Session_init", ROLE_OPENS},
	{"MPI_Finalize", ROLE_CLOSES},
	{"MPI_Session_finalize", ROLE_CLOSES},
	{"MPI_*probe", ROLE_PROBES},
	{"MPI_Issend*", ROLE_ONLY_BEGINS | ROLE_SYNCHRONOUS},
	{"MPI_Ssend*", ROLE_SYNCHRONOUS},
	{"MPI_Wait*", ROLE_COMPLETES},
	{"MPI_Test*", ROLE_COMPLETES},
	{"MPI_Comm_free", 0},
	{"MPI_Comm_*", ROLE_SETS_UP | ROLE_MEETS},
	{"MPI_Intercomm_*", ROLE_SETS_UP | ROLE_MEETS},
	{"MPI_Cart_*", ROLE_SETS_UP | ROLE_MEETS},
	{"MPI_*graph_create*", ROLE_SETS_UP | ROLE_MEETS},
	{"MPI*_init", ROLE_SETS_UP},
	{"MPI_I*", ROLE_ONLY_BEGINS},
	{"MPI_Start*", ROLE_ONLY_BEGINS},
	{"MPI_Win_create*", ROLE_SETS_UP | ROLE_MEETS},
	{"MPI_Win_allocate*", ROLE_SETS_UP | ROLE_MEETS},
	{"MPI_Win_f[er]*", ROLE_MEETS}, /* fence, free */
	{"MPI_Win_*", ROLE_HIDES_PEER},
	{"MPI_File_*_all*", ROLE_FILE | ROLE_MEETS},
	{"MPI_File_*_ordered*", ROLE_FILE | ROLE_MEETS},
	{"MPI_File_open", ROLE_FILE | ROLE_MEETS},
	{"MPI_File_close", ROLE_FILE | ROLE_MEETS},
	{"MPI_File_sync", ROLE_FILE | ROLE_MEETS},
	{"MPI_File_set_*", ROLE_FILE | ROLE_MEETS},
	{"MPI_File_*", ROLE_FILE},
	{"*", 0},
};

static const struct rule background_calls[] = {
	{"*" WAIT_SUFFIX, ROLE_COMPLETES}, {"init_process_group", ROLE_OPENS},
	{"new_group", ROLE_SETS_UP},	   {"send", ROLE_ONLY_BEGINS | ROLE_SYNCHRONOUS},
	{"*", ROLE_ONLY_BEGINS},
};

static const struct rule device_calls[] = {
	{"clFinish", ROLE_AWAITS_QUEUE},
	{"clWaitForEvents", ROLE_AWAITS_QUEUE},
	{"clGetEventInfo", ROLE_AWAITS_QUEUE},
	{"*Synchronize", ROLE_AWAITS_QUEUE},
	{"*StreamQuery", ROLE_AWAITS_QUEUE},
	{"*EventQuery", ROLE_AWAITS_QUEUE},
	{"cnrtQueueSync", ROLE_AWAITS_QUEUE},
	{"cnrtSyncDevice", ROLE_AWAITS_QUEUE},
	{"cnrtWaitNotifier", ROLE_AWAITS_QUEUE},
	{"cnrtQueueQuery", ROLE_AWAITS_QUEUE},
	{"cnrtQueryNotifier", ROLE_AWAITS_QUEUE},
	{"hsa_signal_wait*", ROLE_MAY_AWAIT},
	{"*Memcpy*Async", ROLE_COPIES | ROLE_SUBMITS},
	{"*Memcpy*", ROLE_COPIES | ROLE_SUBMITS | ROLE_MAY_AWAIT},
	{"clEnqueueRead*", ROLE_COPIES | ROLE_SUBMITS},
	{"clEnqueueWrite*", ROLE_COPIES | ROLE_SUBMITS},
	{"clEnqueue*Map*", ROLE_COPIES | ROLE_SUBMITS},
	{"*FreeAsync", 0},
	{"*Free*", ROLE_MAY_AWAIT},
	{"clReleaseCommandQueue", ROLE_MAY_AWAIT},
	{"clEnqueue*", ROLE_SUBMITS},
	{"clSetKernel*", ROLE_SUBMITS},
	{"clFlush", ROLE_SUBMITS},
	{"*Launch*", ROLE_SUBMITS},
	{"*Invoke*", ROLE_SUBMITS},
	{"*Memset*", ROLE_SUBMITS},
	{"*EventRecord*", ROLE_SUBMITS},
	{"*StreamWaitEvent", ROLE_SUBMITS},
	{"cl*Program*", ROLE_SETS_UP},
	{"clCreateKernel*", ROLE_SETS_UP},
	{"clCreateContext*", ROLE_SETS_UP},
	{"*ModuleLoad*", ROLE_SETS_UP},
	{"*LibraryLoad*", ROLE_SETS_UP},
	{"*Ctx*Create*", ROLE_SETS_UP},
	{"*PrimaryCtxRetain", ROLE_SETS_UP},
	{"*Init", ROLE_SETS_UP},
	{"*Alloc*", ROLE_SETS_UP},
	{"*Malloc*", ROLE_SETS_UP},
	{"*", 0},
};

static const struct rule shapes[] = {
	{"*neighbor*", SHAPE_SOME},	 {"*scan*", SHAPE_SOME},
	{"*reduce*scatter*", SHAPE_ALL}, {"*all*", SHAPE_ALL},
	{"*bcast*", SHAPE_FROM_ROOT},	 {"*broadcast*", SHAPE_FROM_ROOT},
	{"*scatter*", SHAPE_FROM_ROOT},	 {"*gather*", SHAPE_TO_ROOT},
	{"*reduce*", SHAPE_TO_ROOT},	 {"*", SHAPE_ALL},
};

static unsigned look_up(const struct rule *rule, const char *name)
{
	while (rule->pattern[1] && fnmatch(rule->pattern, name, FNM_CASEFOLD))
		rule++;
	return rule->answer;
}

unsigned roles_of_call(enum api api, const char *name)
{
	if (api_has(api, TRAIT_IN_BACKGROUND))
		return look_up(background_calls, name);
	return look_up(api_has(api, TRAIT_COMMUNICATES) ? communicating_calls : device_calls, name);
}

enum shape shape_of_collective(const char *name)
{
	return (enum shape)look_up(shapes, name);
}
