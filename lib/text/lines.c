#include "lib/text/lines.h"

#include <errno.h>
#include <iconv.h>
#include <stdbool.h>
#include <string.h>

static bool from_utf16(struct buffer *out, const char *bytes, size_t size)
{
	iconv_t converter = iconv_open("UTF-8", "UTF-16");

	if (converter == (iconv_t)-1)
		return false;

	size_t room = 2 * size;
	char *from = (char *)bytes, *to = buffer_reserve(out, room);
	const bool whole = iconv(converter, &from, &size, &to, &room) != (size_t)-1;

	out->size = (size_t)(to - out->data);
	iconv_close(converter);
	return whole;
}

int lines_open(struct lines *lines, const char *bytes, size_t size, struct failure *why)
{
	bool is_text = true;

	*lines = (struct lines){0};
	if (size >= 2 && (!memcmp(bytes, "\xff\xfe", 2) || !memcmp(bytes, "\xfe\xff", 2)))
		is_text = from_utf16(&lines->text, bytes, size);
	else
		buffer_append(&lines->text, bytes, size);
	/* DOS editors end a file with Ctrl-Z, and C programs often write a NUL, which strchr finds
	 * too. */
	while (lines->text.size && strchr("\x1a", lines->text.data[lines->text.size - 1]))
		lines->text.size--;
	if (is_text && strlen(buffer_text(&lines->text)) == lines->text.size)
		return 0;
	lines_close(lines);
	return FAIL(why, EINVAL, "this is not text: save it as UTF-8");
}

size_t blank_size(const char *text)
{
	if (*text && strchr(" \t\f\v\x1a", *text))
		return 1;
	if (!strncmp(text, "\xc2\xa0", 2))
		return 2;
	return strncmp(text, "\xef\xbb\xbf", 3) ? 0 : 3;
}

char *trim_blanks(char *line)
{
	while (blank_size(line))
		line += blank_size(line);

	char *end = line;

	for (char *at = line; *at;) {
		if (blank_size(at))
			at += blank_size(at);
		else
			end = ++at;
	}
	*end = '\0';
	return line;
}

char *lines_next(struct lines *lines)
{
	while (lines->at < lines->text.size) {
		char *line = lines->text.data + lines->at;
		const size_t length = strcspn(line, "\r\n");

		lines->at += length + (strncmp(line + length, "\r\n", 2) ? 1 : 2);
		lines->number++;
		line[length] = '\0';
		line = trim_blanks(line);
		if (*line && (*line != '#' || lines->gives_comments))
			return line;
	}
	return NULL;
}

void lines_close(struct lines *lines)
{
	buffer_free(&lines->text);
}
