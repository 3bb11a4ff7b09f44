#include "fs/cli/doctor/health.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "lib/base/memory.h"
#include "lib/text/escape.h"

#define FIX_START "             fix: "

static const char *const words[] = {[HEALTH_GOOD] = "ok",
				    [HEALTH_UNUSED] = "-",
				    [HEALTH_LIMITED] = "warn",
				    [HEALTH_BROKEN] = "FAIL"};

enum health doctor_report(enum health health, const char *subject, const char *fix,
			  const char *format, ...)
{
	SCOPED_BUFFER text = {0}, line = {0};
	va_list arguments;

	va_start(arguments, format);
	buffer_vprintf(&text, format, arguments);
	va_end(arguments);
	escape_plain(&line, buffer_text(&text));
	printf("%-4s %-7s %s\n", words[health], subject, buffer_text(&line));
	if (fix)
		printf(FIX_START "%s\n", fix);
	return health;
}

bool doctor_read_report(char **text, struct report *report)
{
	for (char *line; (line = strsep(text, "\n"));) {
		const char *word = strsep(&line, " ");
		size_t health = 0;

		while (health < COUNT_OF(words) && strcmp(word, words[health]) != 0)
			health++;
		if (!line || health == COUNT_OF(words))
			continue;
		line += strspn(line, " ");
		*report = (struct report){(enum health)health, .subject = strsep(&line, " ")};
		report->text = line ? line + strspn(line, " ") : "";
		if (*text && !strncmp(*text, FIX_START, strlen(FIX_START)))
			report->fix = strsep(text, "\n") + strlen(FIX_START);
		return true;
	}
	return false;
}

char *nearest_existing(const char *path)
{
	char *nearest = must_format("%s%s", *path == '/' ? "/" : "./", path);

	while (access(nearest, F_OK) && errno == ENOENT && strrchr(nearest, '/') != nearest)
		*strrchr(nearest, '/') = '\0';
	return nearest;
}
