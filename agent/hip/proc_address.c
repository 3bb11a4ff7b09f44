/* hipGetProcAddress hands out the runtime's own functions, which would bypass the hooks. */
#include "agent/hip/hip.h"

#define GET_ADDRESS(symbol, parameters, arguments) \
	HOOK(symbol, parameters, arguments, ,      \
	     if (!result && function && *function) *function = hook_door_of(*function))

#define GET_ENTRY_POINT(symbol)                                                                  \
	GET_ADDRESS(symbol,                                                                      \
		    (const char *name, void **function, unsigned long long flags, void *status), \
		    (name, function, flags, status))

GET_ADDRESS(hipGetProcAddress,
	    (const char *name, void **function, int version, uint64_t flags, void *status),
	    (name, function, version, flags, status))
GET_ENTRY_POINT(hipGetDriverEntryPoint)
GET_ENTRY_POINT(hipGetDriverEntryPoint_spt)
