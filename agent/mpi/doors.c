/* Finds out which MPI library the program uses, and opens the doors to its backend. */
#include "agent/mpi/doors.h"

#include <dlfcn.h>
#include <errno.h>
#include <string.h>

#include "agent/core/base/names.h"
#include "agent/hook/symbols.h"

#define SYMBOL_BYTES 40
/* Any value but 0 is an error, and this one is MPI_ERR_OTHER or its neighbour in every ABI. */
#define NO_LIBRARY_ERROR 16

_Thread_local struct mpi_thread mpi_self;
struct mpi_door mpi_doors[MPI_FUNCTION_COUNT][2];

extern const struct mpi_backend openmpi_backend __attribute__((weak, visibility("hidden")));
extern const struct mpi_backend mpich_backend __attribute__((weak, visibility("hidden")));

static const struct family {
	const char *name;
	const char *marker; /* a symbol that belongs to the ABI, so that derivatives have it too */
	const struct mpi_backend *backend;
} families[] = {
	{"Open MPI", "ompi_mpi_comm_world", &openmpi_backend},
	{"MPICH", "MPIR_Dup_fn", &mpich_backend},
};

static const char profiling_names[MPI_FUNCTION_COUNT][SYMBOL_BYTES] = {
#define MPI_FUNCTION(name, args) "PMPI_" #name,
#include "agent/mpi/functions.def"
};

static const char *symbol_of(enum mpi_function_id id, bool profiling)
{
	return profiling_names[id] + !profiling;
}

static const struct family *family_of(void *library, const char *path)
{
	/* A build for the MPI 5 standard ABI has its family's symbols, but not its handles. */
	if (!library || strstr(path, "libmpi_abi"))
		return NULL;
	for (size_t i = 0; i < sizeof(families) / sizeof(families[0]); i++)
		if (dlsym(library, families[i].marker))
			return &families[i];
	return NULL;
}

/* `function` is one of the library's. The library stays open, as the doors point into it. */
static const struct mpi_backend *choose_backend(void *function)
{
	void *init = agent_find_real("PMPI_Init");
	Dl_info file = {.dli_fname = ""};

	dladdr(init ? init : function, &file);
	void *library = dlopen(file.dli_fname, RTLD_LAZY | RTLD_NOLOAD);
	const struct family *family = init ? family_of(library, file.dli_fname) : NULL;

	if (family && family->backend && family->backend->bind(library))
		return family->backend;
	if (family && !family->backend)
		agent_log(
			"MPI is not traced: %s is %s, whose headers were missing when gputrace was built",
			file.dli_fname, family->name);
	else
		agent_log(
			"MPI is not traced: %s is not a known MPI library (Open MPI or MPICH ABI)",
			file.dli_fname);
	agent_thread(); /* joins, so that the line reaches the log */
	return NULL;
}

/*
 * No lock is held, because the loader takes its own and a library's constructor may call MPI.
 * Threads that race here all find the same answers.
 */
static mpi_function wrapper_of(enum mpi_function_id id, void *next)
{
	static _Atomic(const struct mpi_backend *) chosen;
	static _Atomic bool has_chosen;

	if (!agent_enabled())
		return NULL;
	if (!has_chosen) {
		chosen = choose_backend(next);
		has_chosen = true;
	}
	const struct mpi_backend *backend = chosen;

	if (backend && !backend->wrappers[id])
		agent_log(
			"%s is not traced: it is newer than the mpi.h that gputrace was built with",
			symbol_of(id, false));
	return backend ? backend->wrappers[id] : NULL;
}

/* For a program that found our export by probing, and has no MPI behind it. */
static int no_library(void)
{
	return NO_LIBRARY_ERROR;
}

static mpi_function open_door(enum mpi_function_id id, bool profiling)
{
	struct mpi_door *door = &mpi_doors[id][profiling];
	void *next = agent_find_real(symbol_of(id, profiling));

	if (!next)
		return (mpi_function)no_library; /* not kept: one may be loaded later */
	const mpi_function wrapper = wrapper_of(id, next);
	const mpi_function target = wrapper ? wrapper : (mpi_function)next;

	door->next = (mpi_function)next;
	door->name = wrapper ? agent_name(symbol_of(id, false)) : NAME_NONE;
	door->profiling = profiling;
	atomic_store_explicit(&door->target, target, memory_order_release);
	return target;
}

mpi_function mpi_open_door(enum mpi_function_id id, bool profiling)
{
	const int saved = errno;
	const mpi_function target = open_door(id, profiling);

	dlerror(); /* our failed look-ups are not the program's */
	errno = saved;
	return target;
}

mpi_function mpi_next(enum mpi_function_id id, bool profiling)
{
	const mpi_function target = mpi_open_door(id, profiling);
	const mpi_function next = mpi_doors[id][profiling].next;

	return next ? next : target;
}
