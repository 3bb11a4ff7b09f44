/* Finds out which MPI library the program uses, and leads its doors to that ABI's backend. */
#include "agent/mpi/doors.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "agent/core/base/names.h"
#include "agent/core/sites/sites.h"
#include "agent/core/thread.h"
#include "agent/core/unseen.h"
#include "lib/abi/count_of.h"

_Thread_local struct mpi_thread mpi_self;

extern const struct mpi_backend openmpi_backend __attribute__((weak, visibility("hidden")));
extern const struct mpi_backend mpich_backend __attribute__((weak, visibility("hidden")));
extern const struct mpi_backend standard_backend AGENT_LOCAL;

static const struct family {
	const char *name;
	const char *marker; /* a symbol that belongs to the ABI, so that derivatives have it too */
	const struct mpi_backend *backend;
} families[] = {
	/* Only a library with the name that the standard gives. Drafts of it lack this function. */
	{"the standard ABI", "PMPI_Abi_get_fortran_info", &standard_backend},
	{"Open MPI", "ompi_mpi_comm_world", &openmpi_backend},
	{"MPICH", "MPIR_Dup_fn", &mpich_backend},
};

static const struct hook_table mpi_hooks;
/* Threads that race to bind it store the same values. Setting it publishes them. */
static const struct mpi_backend *_Atomic backend;

/* By function, and then by whether it is the profiling name. */
static struct hook rows[MPI_FUNCTION_COUNT][2] HOOK_ROWS = {
#define MPI_FUNCTION(name, args) \
	{HOOK_ROW(&mpi_hooks, MPI_##name, NULL), HOOK_ROW(&mpi_hooks, PMPI_##name, NULL)},
#include "agent/mpi/functions.def"
};

/* The same for the MPIX_ names, and the functions whose wrappers they get. */
static struct hook extension_rows[][2] HOOK_ROWS = {
#define MPI_FUNCTION(name, args)
#define MPI_EXTENSION(name, id) \
	{HOOK_ROW(&mpi_hooks, MPIX_##name, NULL), HOOK_ROW(&mpi_hooks, PMPIX_##name, NULL)},
#include "agent/mpi/functions.def"
};
static const enum mpi_function_id extension_ids[] = {
#define MPI_FUNCTION(name, args)
#define MPI_EXTENSION(name, id) id,
#include "agent/mpi/functions.def"
};

void mpi_begin_raising(uint32_t call, int code, const char *text)
{
	if (!agent_thread())
		return;

	struct page_error *error = &agent_page->error;

	error->code = code;
	error->call = call;
	error->text = agent_name(text);
	error->ticks = agent_ticks();
	atomic_store_explicit(&error->is_raising, true, memory_order_release);
}

/* The call that the program made: the traced one under way, or else the library's word for it. */
static uint32_t failing_call(const char *function)
{
	const char *stem = function ? strchr(function, '_') : NULL;
	char name[64];

	if (mpi_self.frame && agent_thread() && agent_self.shared->wait.flags == WAIT_IN_CALL)
		return agent_self.shared->wait.name;
	if (!stem)
		return NAME_NONE;
	snprintf(name, sizeof(name), "MPI%s", stem); /* from PMPI_Send or internal_Send */
	return agent_thread() ? agent_sited(agent_name(name)) : NAME_NONE;
}

static void before_handler(const char *function, int code)
{
	const int saved = errno;
	const uint32_t class = backend ? (uint32_t)code & backend->class_mask : ERROR_CLASSES;
	const char *text = class < ERROR_CLASSES ? backend->name_error((int)class) : NULL;

	if (text && agent_thread()) {
		agent_page->error.class_mask = backend->class_mask;
		agent_page->error.class_names[class] = agent_name(text);
	}
	mpi_begin_raising(failing_call(function), code, text);
	errno = saved;
}

static int after_handler(int result)
{
	if (agent_thread())
		agent_page->error.is_raising = false;
	return result;
}

static int raise_in_mpich(void *object, const char *function, int code)
{
	__typeof__(&raise_in_mpich) const real = hook_door(API_MPI)->real;

	if (mpi_self.is_hushed)
		return code;
	before_handler(function, code);

	const int result = after_handler(real(object, function, code));

	mpi_self.raised = code;
	return result;
}
HOOK_FUNCTION(&mpi_hooks, MPIR_Err_return_comm, raise_in_mpich);
HOOK_FUNCTION(&mpi_hooks, MPIR_Err_return_win, raise_in_mpich);

static int raise_in_openmpi(void *handler, void *object, int kind, int code, const char *function)
{
	__typeof__(&raise_in_openmpi) const real = hook_door(API_MPI)->real;

	before_handler(function, code);
	return after_handler(real(handler, object, kind, code, function));
}
HOOK_FUNCTION(&mpi_hooks, ompi_errhandler_invoke, raise_in_openmpi);

static enum mpi_function_id id_of(const struct hook *row)
{
	const uintptr_t offset = (uintptr_t)row - (uintptr_t)rows;

	if (offset < sizeof(rows))
		return (enum mpi_function_id)(offset / sizeof(rows[0]));
	return extension_ids[((uintptr_t)row - (uintptr_t)extension_rows) / sizeof(rows[0])];
}

static const struct family *family_of(const struct hook_library *library)
{
	/* A library's two builds have the same functions, but not the same handles. */
	const bool is_standard = strstr(basename(hook_library_path(library)), "libmpi_abi");

	if (!hook_library_find(library, mpi_hooks.marker))
		return NULL;
	for (size_t i = 0; i < COUNT_OF(families); i++)
		if (is_standard == (families[i].backend == &standard_backend) &&
		    hook_library_find(library, families[i].marker))
			return &families[i];
	return NULL;
}

static enum hook_verdict judge(const struct hook_library *library)
{
	const struct family *family = family_of(library);

	if (!family)
		agent_unseen(API_MPI,
			     "%s is not a known MPI library (Open MPI's, MPICH's or MPI 5's ABI)",
			     hook_library_path(library));
	else if (!family->backend)
		agent_unseen(API_MPI,
			     "%s is %s, whose headers were missing when gputrace was built",
			     hook_library_path(library), family->name);
	return family && family->backend ? HOOK_FOLLOWED : HOOK_UNSEEN;
}

static void *choose_wrapper(struct hook_door *door)
{
	if (door->hook->function)
		return door->hook->function;

	const enum mpi_function_id id = id_of(door->hook);
	const char *name = door->hook->name + (door->hook->name[0] == 'P');

	if (id == MPI_FUNCTION_COUNT) {
		agent_unseen(API_MPI, "communication set up by %s is not traced", name);
		return NULL;
	}
	if (!backend && family_of(door->library)->backend->bind(door->library))
		backend = family_of(door->library)->backend;
	if (!backend)
		agent_unseen(API_MPI, "%s lacks functions of MPI 3",
			     hook_library_path(door->library));
	else if (!backend->wrappers[id])
		agent_unseen(API_MPI, "%s is newer than the mpi.h that gputrace was built with",
			     name);
	else
		door->name = agent_name(name);
	return backend ? (void *)backend->wrappers[id] : NULL;
}

static const struct hook_table mpi_hooks = {
	.api = API_MPI,
	.marker = "PMPI_Init",
	.judge = judge,
	.choose = choose_wrapper,
};

mpi_function mpi_real(enum mpi_function_id id)
{
	return (mpi_function)hook_find(API_MPI, rows[id][true].name);
}
