/*
 * A program that asks `if (MPI_Init)` or `if (hipMalloc)` of a weak symbol would find the agent's
 * export, and go on to call functions that nobody defines. Before main runs, this puts each weak
 * reference that only the agent satisfies back to NULL.
 */
#include <dlfcn.h>
#include <errno.h>
#include <string.h>

#include "agent/hook/imports.h"
#include "agent/hook/symbols.h"

#define OWN_PREFIX "gputrace_" /* those references are meant for the agent */

static bool is_weak(const struct import *import)
{
	return ELF64_ST_BIND(import->symbol->st_info) == STB_WEAK &&
	       import->symbol->st_shndx == SHN_UNDEF;
}

static int clear_weak_imports(struct dl_phdr_info *object, size_t size, void *agent)
{
	const struct object_tables tables = object_tables(object);
	struct import import;

	(void)size;
	for (size_t cursor = 0; next_import(&tables, &cursor, &import);)
		if (is_weak(&import) && object_holds(agent, *import.slot, 0) &&
		    strncmp(import.name, OWN_PREFIX, strlen(OWN_PREFIX)) != 0 &&
		    !agent_find_next(import.name))
			replace_import(import.slot, *import.slot, NULL);
	return 0;
}

static int start_at_agent(struct dl_phdr_info *object, size_t size, void *unused)
{
	(void)size, (void)unused;
	if (!is_agent(object))
		return 0;
	dl_iterate_phdr(clear_weak_imports, object);
	return 1;
}

static __attribute__((constructor)) void hide_exports(void)
{
	const int saved_errno = errno;

	/* An attach loads the agent after the references are bound, so none leads to it. */
	if (agent_is_global())
		dl_iterate_phdr(start_at_agent, NULL);
	dlerror(); /* our failed look-ups are not the program's */
	errno = saved_errno;
}
