#include "lib/ctl/smash.h"

#include <errno.h>
#include <string.h>

#include "lib/abi/clock.h"
#include "lib/abi/limits.h"
#include "lib/base/memory.h"
#include "lib/text/lines.h"
#include "lib/text/units.h"

#define LONGEST_MS (INT64_C(1000) * 86400 * 365)

struct column {
	const char *name;
	int64_t least, most;
};

/* Spreadsheets quote fields. */
static const char *bare_field(char *field)
{
	field = trim_blanks(field);

	const size_t length = strlen(field);

	if (length < 2 || field[0] != '"' || field[length - 1] != '"')
		return field;
	field[length - 1] = '\0';
	return trim_blanks(field + 1);
}

static int refuse_form(const struct column *columns, size_t count, struct failure *why)
{
	failure_set(why, "a line takes %zu fields: %s", count, columns[0].name);
	for (size_t i = 1; i < count; i++)
		failure_set(why, "%s;%s", why->text, columns[i].name);
	return -EINVAL;
}

/*
 * A spreadsheet writes #REF!, #DIV/0!, #N/A and the like, in its own language, where a formula has
 * failed. With numbers in the cells after it, the line was meant as a rule, and is no comment.
 */
static bool is_cell_error(const char *text)
{
	const size_t length = strspn(text, "#/0ABCDEFGHIJKLMNOPQRSTUVWXYZ");
	const bool has_mark = text[length] == '!' || text[length] == '?';
	const char *cells = text + length + has_mark;
	const char *end = cells + strspn(cells, ";,\t \"-0123456789");

	return (has_mark || (length == 4 && !strncmp(text, "#N/A", 4))) &&
	       strcspn(cells, ";,\t") < strcspn(cells, "#0123456789") &&
	       (*end == '#' || (!*end && strpbrk(cells, "0123456789")));
}

/* A spreadsheet may have put the comment in quotes, which leaves an odd number of them before it.
 */
static void cut_comment(char *line)
{
	char *comment = strchr(line, '#');
	bool is_quoted = false;

	if (!comment || is_cell_error(comment))
		return;
	for (const char *at = line; at < comment; at++)
		is_quoted ^= *at == '"';
	*comment = '\0';
	if (is_quoted)
		*strrchr(line, '"') = '\0';
}

/* Semicolons come first, since a file that has them may have decimal commas. */
static const char *separator_of(const char *line)
{
	return strchr(line, ';') ? ";" : strchr(line, '\t') ? "\t" : ",";
}

/* Empty fields may follow the last, and so may a # comment. */
static int parse_row(char *line, const struct column *columns, size_t count, int64_t *values,
		     struct failure *why)
{
	const char *fields[count];
	size_t filled = 0;

	cut_comment(line);
	line = trim_blanks(line);

	const char *separator = separator_of(line);

	for (size_t i = 0; line; i++) {
		const char *field = bare_field(strsep(&line, separator));

		if (*field && (i != filled || i >= count))
			return refuse_form(columns, count, why);
		if (*field)
			fields[filled++] = field;
	}
	if (filled != count)
		return filled ? refuse_form(columns, count, why) : 0;
	for (size_t i = 0; i < count; i++)
		if (parse_integer(fields[i], columns[i].name, columns[i].least, columns[i].most,
				  &values[i], why))
			return -EINVAL;
	return 1;
}

int smash_parse_delay(char *line, struct fault_rule *rule, struct failure *why)
{
	static const struct column columns[] = {{"src", 0, LIMIT_RANK - 1},
						{"dst", 0, LIMIT_RANK - 1},
						{"delay_ms", 0, LONGEST_MS},
						{"count", FAULT_EVERY_MESSAGE, INT64_MAX / 2}};
	int64_t values[COUNT_OF(columns)] = {0};
	const int found = parse_row(line, columns, COUNT_OF(columns), values, why);

	if (found > 0)
		*rule = (struct fault_rule){.kind = FAULT_DELAY_MESSAGE,
					    .source = (int32_t)values[0],
					    .destination = (int32_t)values[1],
					    .duration_ns = values[2] * NS_PER_MS,
					    .count = values[3]};
	return found;
}

int smash_parse_failure(char *line, struct fault_rule *rule, struct failure *why)
{
	static const struct column columns[] = {{"rank", 0, LIMIT_RANK - 1},
						{"time_ms", 0, LONGEST_MS}};
	int64_t values[COUNT_OF(columns)] = {0};
	const int found = parse_row(line, columns, COUNT_OF(columns), values, why);

	if (found > 0)
		*rule = (struct fault_rule){.kind = FAULT_FAIL_SILENT,
					    .source = (int32_t)values[0],
					    .destination = FAULT_ANY_RANK,
					    .duration_ns = values[1] * NS_PER_MS,
					    .count = FAULT_EVERY_MESSAGE};
	return found;
}
