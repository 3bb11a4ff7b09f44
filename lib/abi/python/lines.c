#include "lib/abi/python/lines.h"

#include <stdbool.h>

/* 3.9: pairs of steps, in bytes and in lines, to where the next line begins. */
static int64_t find_in_starts(const struct line_table *table, int64_t offset)
{
	int64_t line = table->first_line;

	for (size_t at = 0; at + 1 < table->size && (offset -= table->bytes[at]) >= 0; at += 2)
		line += (int8_t)table->bytes[at + 1];
	return line;
}

/* 3.10: pairs of a run's length in bytes, and the step to its line. */
static int64_t find_in_runs(const struct line_table *table, int64_t offset)
{
	int64_t line = table->first_line;

	for (size_t at = 0; at + 1 < table->size; at += 2) {
		const int8_t step = (int8_t)table->bytes[at + 1];
		const bool has_line = step != INT8_MIN;

		line += has_line ? step : 0;
		if ((offset -= table->bytes[at]) < 0)
			return has_line ? line : 0;
	}
	return 0;
}

/* Six bits to a byte, least first, with 64 set while more follow. The lowest bit is the sign. */
static int64_t signed_number(const struct line_table *table, size_t at)
{
	int64_t value = 0;

	for (int shift = 0; at < table->size && shift <= 30; shift += 6) {
		value |= (int64_t)(table->bytes[at] & 63) << shift;
		if (!(table->bytes[at++] & 64))
			break;
	}
	return value & 1 ? -(value >> 1) : value >> 1;
}

/* An entry's form. Those before the first of these stay on the line. */
enum form {
	FORM_STEP_0 = 10,
	FORM_NO_COLUMNS = 13,
	FORM_LONG = 14,
	FORM_NO_LINE = 15
};

/* From 3.11: only an entry's first byte has its top bit set. It holds the form and the length. */
static int64_t find_in_entries(const struct line_table *table, int64_t offset)
{
	int64_t line = table->first_line;

	for (size_t at = 0; at < table->size; at++) {
		const int head = table->bytes[at], form = head >> 3 & 15;

		if (head < 128)
			continue;
		if (form == FORM_NO_COLUMNS || form == FORM_LONG)
			line += signed_number(table, at + 1);
		else if (form >= FORM_STEP_0 && form < FORM_NO_COLUMNS)
			line += form - FORM_STEP_0;
		if ((offset -= 2 * ((head & 7) + 1)) < 0)
			return form == FORM_NO_LINE ? 0 : line;
	}
	return 0;
}

int32_t line_table_find(const struct line_table *table, int64_t offset)
{
	const int64_t line = offset < 0		  ? table->first_line
			     : table->minor == 9  ? find_in_starts(table, offset)
			     : table->minor == 10 ? find_in_runs(table, offset)
						  : find_in_entries(table, offset);

	return line > 0 && line <= INT32_MAX ? (int32_t)line : 0;
}
