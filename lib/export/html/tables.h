/* A session's tables, from their text. */
#pragma once

#include "lib/export/html/sheet.h"

static inline bool table_has_rows(const char *text)
{
	return *next_line(text);
}

/* Its first rows, with units, for the scripts to sort. `file` is its name, and its element's id. */
void put_table(struct buffer *out, const char *file, const char *text);

/* The same under a heading that folds it away. It is left out if it has no rows. */
void put_folded_table(struct buffer *out, const char *title, const char *file, const char *text);
