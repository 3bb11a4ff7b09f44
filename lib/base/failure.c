#include "lib/base/failure.h"

#include <stdarg.h>
#include <stdio.h>

void failure_set(struct failure *why, const char *format, ...)
{
	struct failure fresh;
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(fresh.text, sizeof(fresh.text), format, arguments);
	va_end(arguments);
	*why = fresh;
}
