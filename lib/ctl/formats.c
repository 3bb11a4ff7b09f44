#include "lib/ctl/formats.h"

#include <errno.h>
#include <string.h>
#include <strings.h>

#include "lib/base/memory.h"

#define FORMAT_ROW(name, result, ...) {#name, result},
const struct export_format export_formats[] = {EXPORT_FORMATS(FORMAT_ROW)};
const unsigned export_format_count = COUNT_OF(export_formats);

static int refuse(const char *word, size_t length, struct failure *why)
{
	if (length == strlen("otf2") && !strncasecmp(word, "otf2", length))
		failure_set(
			why,
			"this build has no otf2, as it was made without the OTF2 library (libopen-trace-format2-dev);");
	else if (length)
		failure_set(why, "unknown format '%.*s';", length < 60 ? (int)length : 60, word);
	else
		failure_set(why, "a format is missing;");
	failure_set(why, "%s the formats are", why->text);
	for (unsigned i = 0; i < export_format_count; i++)
		failure_set(why, "%s%s %s", why->text, i ? "," : "", export_formats[i].name);
	return -EINVAL;
}

static uint32_t format_bit(const char *word, size_t length)
{
	for (unsigned i = 0; i < export_format_count; i++)
		if (strlen(export_formats[i].name) == length &&
		    !strncasecmp(word, export_formats[i].name, length))
			return UINT32_C(1) << i;
	return 0;
}

int export_parse_formats(const char *list, uint32_t *formats, struct failure *why)
{
	*formats = 0;
	do {
		const char *word = list + strspn(list, " ");
		size_t length = strcspn(word, ",");

		list = word + length;
		while (length && word[length - 1] == ' ')
			length--;

		const uint32_t bit = format_bit(word, length);

		if (!bit)
			return refuse(word, length, why);
		*formats |= bit;
	} while (*list++);
	return 0;
}
