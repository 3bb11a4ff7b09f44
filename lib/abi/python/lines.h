/* A code object's table of lines, in its three formats. Any bytes are safe. */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct line_table {
	unsigned minor; /* of the Python 3.x that made it */
	int32_t first_line;
	const uint8_t *bytes;
	size_t size;
};

/* `offset` is an instruction's, in bytes, and negative before the first. 0 if it has no line. */
int32_t line_table_find(const struct line_table *table, int64_t offset);
