/* The words of one command line, up to a # comment. */
#pragma once

#include <stdbool.h>

#include "lib/base/buffer.h"

struct words {
	char *text;
	char **list;
	size_t count, next;
	struct buffer taken; /* those taken so far, with single spaces and lower-case keywords */
};

void words_open(struct words *words, const char *line);
void words_close(struct words *words);

/* Each gives NULL past the last word. A taken word holds until the next is taken. */
const char *words_peek(const struct words *words);
const char *words_take(struct words *words);

/* Takes "50 ms" as "50ms". */
const char *words_take_quantity(struct words *words);

/* Takes "1, 2 ,3" as "1,2,3". */
const char *words_take_list(struct words *words);

/* Keywords match in any letter case. */
bool words_peek_is(const struct words *words, const char *keyword);
void words_take_keyword(struct words *words);
bool words_accept(struct words *words, const char *keyword);
