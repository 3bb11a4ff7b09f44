/*
 * Who made a call that comes while another is under way: the library itself, as MPI-IO does, or a
 * callback of the program's. The return address tells. Wrapping the callbacks would miss those of
 * Fortran, which are not registered through MPI's C functions, and those from before an attach.
 */
#include "agent/mpi/callers.h"

#include <string.h>

#include "agent/hook/libraries.h"
#include "lib/abi/hash.h"

#define REMEMBERED_SITES 256

_Thread_local const void *mpi_caller;

struct inquiry {
	const void *caller;
	const char *name;
	bool is_librarys;
};

static bool object_imports(const struct object *object, const char *name)
{
	struct import import;

	for (size_t cursor = 0; next_import(object, &cursor, &import);)
		if (!strcmp(import.name, name))
			return true;
	return false;
}

bool mpi_library_imports(const struct hook_library *library, const char *name)
{
	return object_imports(&library->object, name);
}

/*
 * A callback that ends in a jump to MPI_X seems to call it from the library. But the library uses
 * the PMPI_ names, and of the others only those that it imports.
 */
static bool could_call(const struct object *object, const char *name)
{
	return name[0] == 'P' || object_imports(object, name);
}

/* Open MPI keeps its components in files of their own. */
static int ask_component(struct dl_phdr_info *loaded, size_t size, void *argument)
{
	struct inquiry *inquiry = argument;
	const struct object object = object_from(loaded);

	(void)size;
	if (!object_segment(&object, inquiry->caller))
		return 0;
	inquiry->is_librarys = (strstr(object.path, "/mca_") || strstr(object.path, "/libmca_")) &&
			       could_call(&object, inquiry->name);
	return 1;
}

static bool find_out(const struct hook_door *door, const void *caller)
{
	struct inquiry inquiry = {.caller = caller, .name = door->hook->name};

	if (is_agents_code(caller))
		return true; /* the function that a wrapper called has jumped on */
	if (hook_library_holds(door->library, caller))
		return could_call(&door->library->object, inquiry.name);
	each_loaded_object(ask_component, &inquiry);
	return inquiry.is_librarys;
}

bool mpi_is_librarys_call(const struct hook_door *door, const void *caller)
{
	/* Each word stands alone: the hash of a call site, with the answer as its lowest bit. */
	static _Atomic uint64_t answers[REMEMBERED_SITES];
	const uint64_t site = hash_bytes(&caller, sizeof(caller), (uintptr_t)door) << 1;
	_Atomic uint64_t *place = &answers[(site >> 32) % REMEMBERED_SITES];
	uint64_t answer = atomic_load_explicit(place, memory_order_relaxed);

	if (answer >> 1 != site >> 1) {
		answer = site | find_out(door, caller);
		atomic_store_explicit(place, answer, memory_order_relaxed);
	}
	return answer & 1;
}
