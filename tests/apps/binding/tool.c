/* Another tool, which wraps FUNCTION and adds 100 to its answer. */
#include <dlfcn.h>

#include "tests/apps/binding/ask.h"

int FUNCTION(void)
{
	any_function *const next = dlsym(RTLD_NEXT, NAME);

	return next() + 100;
}
