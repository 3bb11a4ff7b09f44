/* hipGetProcAddress hands out the runtime's own functions, which would bypass the hooks. */
#include <dlfcn.h>

#include "agent/hip/hip.h"
#include "agent/hook/symbols.h"

/* The hook that passes calls on to `function`, or else `function`. */
static void *hook_for(void *function)
{
	void *hook = NULL;
	Dl_info found;

	/* By its address, since the runtime may have chosen a *_spt or a renamed function. */
	if (dladdr(function, &found) && found.dli_saddr == function &&
	    agent_find_real(found.dli_sname) == function)
		hook = agent_own_export(found.dli_sname);
	return hook ? hook : function;
}

#define GET_ADDRESS(symbol, parameters, arguments) \
	HOOK(symbol, parameters, arguments, ,      \
	     if (!result && function && *function) *function = hook_for(*function))

#define GET_ENTRY_POINT(symbol)                                                                  \
	GET_ADDRESS(symbol,                                                                      \
		    (const char *name, void **function, unsigned long long flags, void *status), \
		    (name, function, flags, status))

GET_ADDRESS(hipGetProcAddress,
	    (const char *name, void **function, int version, uint64_t flags, void *status),
	    (name, function, version, flags, status))
GET_ENTRY_POINT(hipGetDriverEntryPoint)
GET_ENTRY_POINT(hipGetDriverEntryPoint_spt)
