/* Space-aligned tables with one header line. The last column is free text and is not padded. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "lib/base/buffer.h"

#define TABLE_MAX_COLUMNS 16

struct table {
	struct buffer cells; /* each ended by a NUL */
	size_t columns;
	size_t cell_count;
	size_t width[TABLE_MAX_COLUMNS];
	bool is_numeric[TABLE_MAX_COLUMNS];
};

/* `header` is the column names with single spaces between. Then add the cells, row by row. */
void table_begin(struct table *table, const char *header);
void table_count(struct table *table, uint64_t value);
void table_integer(struct table *table, int64_t value);

/* A number that is already formatted. */
void table_figure(struct table *table, const char *format, ...)
	__attribute__((format(printf, 2, 3)));

/* Any text. It is escaped, so are its spaces unless it is in the last column, and empty is "-". */
void table_text(struct table *table, const char *text);

/* For the last column: text that escape_plain has been through. */
void table_escaped(struct table *table, const char *text);

/* Appends the table to `out`, and frees it. */
void table_finish(struct table *table, struct buffer *out);
