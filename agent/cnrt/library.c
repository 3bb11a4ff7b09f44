/* Where the real CNRT is. */
#include <dlfcn.h>
#include <errno.h>
#include <stdlib.h>

#include "agent/cnrt/runtime.h"
#include "agent/core/runtime.h"

static struct agent_map linked_statically; /* by the id of the function's name */

static void *named_library(void)
{
	static void *_Atomic library;
	const char *name = agent_enabled() ? secure_getenv("LIBCNRT_NAME") : NULL;

	if (library || !name || !*name)
		return library;
	library = dlopen(name, RTLD_LAZY | RTLD_LOCAL);
	if (!library)
		agent_log("cnrt: cannot load LIBCNRT_NAME, so the program's own CNRT is used: %s",
			  dlerror());
	return library;
}

static void *find_shared(const char *symbol)
{
	void *library = named_library();

	/* The agent itself has no CNRT to offer. */
	if (!library || dlsym(library, "gputrace_agent_cnrt_bind"))
		return hook_find(API_CNRT, symbol);
	void *real = hook_dlsym(library, symbol);

	dlerror(); /* a miss is not for the program to find */
	return real;
}

void *cnrt_find(enum api api, const char *symbol)
{
	(void)api;

	void *real = (void *)agent_map_get(&linked_statically, agent_name(symbol));

	return real ? real : find_shared(symbol);
}

/*
 * The hooks can follow one CNRT. A program that was linked to the shared one, wrappers and all,
 * reaches them through `real`, which is then a door.
 */
static void *bind_static(const char *name, void *real)
{
	const struct hook *hook = hook_named(name);
	void *followed = (void *)agent_map_get(&linked_statically, agent_name(name));

	if (!followed)
		followed = hook_find(API_CNRT, name);
	if ((followed && followed != real) || real != hook_real(real) ||
	    !agent_map_set(&linked_statically, agent_name(name), (uintptr_t)real))
		return NULL;
	return hook ? hook->function : real;
}

void *gputrace_agent_cnrt_bind(const char *name, void *real)
{
	const int saved_errno = errno;
	void *target = agent_enabled() ? bind_static(name, real) : NULL;

	errno = saved_errno;
	return target;
}
