#include "fs/cli/doctor/health.h"

#include <stdio.h>

#include "lib/text/escape.h"

enum health doctor_report(enum health health, const char *subject, const char *fix,
			  const char *format, ...)
{
	static const char *const words[] = {[HEALTH_GOOD] = "ok",
					    [HEALTH_UNUSED] = "-",
					    [HEALTH_LIMITED] = "warn",
					    [HEALTH_BROKEN] = "FAIL"};
	SCOPED_BUFFER text = {0}, line = {0};
	va_list arguments;

	va_start(arguments, format);
	buffer_vprintf(&text, format, arguments);
	va_end(arguments);
	escape_plain(&line, buffer_text(&text));
	printf("%-4s %-7s %s\n", words[health], subject, buffer_text(&line));
	if (fix)
		printf("%12s fix: %s\n", "", fix);
	return health;
}
