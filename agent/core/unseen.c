#include "agent/core/unseen.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>

#include "agent/core/base/identity.h"
#include "agent/core/base/names.h"

void agent_unseen(enum api api, const char *format, ...)
{
	const int saved_errno = errno;
	char reason[400];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(reason, sizeof(reason), format, arguments);
	va_end(arguments);
	agent_thread();
	agent_log(UNSEEN_NOTE "%s: %s", api_names[api], reason);
	identity_add_apis(SOURCE_OF(api) << UNSEEN_SHIFT);
	errno = saved_errno;
}
