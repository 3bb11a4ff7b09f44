#include "lib/text/lines.h"

#include <errno.h>
#include <string.h>

#include "lib/text/utf16.h"

int lines_open(struct lines *lines, const char *bytes, size_t size, struct failure *why)
{
	struct utf16_stream stream = {0};

	*lines = (struct lines){0};
	utf16_take(&stream, bytes, size, true, &lines->text);
	utf16_end(&stream, &lines->text);
	/* DOS editors end a file with Ctrl-Z, and C programs often write a NUL, which strchr finds
	 * too. */
	while (lines->text.size && strchr("\x1a", lines->text.data[lines->text.size - 1]))
		lines->text.size--;
	if (strlen(buffer_text(&lines->text)) == lines->text.size)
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

const char *next_line(const char *line)
{
	line = strchrnul(line, '\n');
	return line + (*line == '\n');
}
