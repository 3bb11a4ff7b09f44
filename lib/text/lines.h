/* Text files as people save them. */
#pragma once

#include <stdbool.h>

#include "lib/base/buffer.h"
#include "lib/base/failure.h"

struct lines {
	struct buffer text;
	size_t at;
	unsigned number;     /* of the line last returned, from 1 */
	bool gives_comments; /* the caller may set it, to judge those lines itself */
};

/* Takes UTF-8, or UTF-16 with a BOM. Returns 0, or -EINVAL if it is not text. */
int lines_open(struct lines *lines, const char *bytes, size_t size, struct failure *why);

/*
 * The next line that is neither blank nor a # comment, without its ending (LF, CRLF or CR), a BOM
 * or the spaces around it; NULL at the end. The caller may write to it.
 */
char *lines_next(struct lines *lines);

void lines_close(struct lines *lines);

/* The size of the space, tab, no-break space, Ctrl-Z or BOM at `text`; 0 for anything else. */
size_t blank_size(const char *text);

/* Cuts those from both ends, in place. */
char *trim_blanks(char *line);

/* In a text of our own: where the line after this one begins, or the text ends. */
const char *next_line(const char *line);
