#include "lib/ctl/smash.h"

#include <ctype.h>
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

/* As #REF!, #DIV/0!, #NAME? and #N/A: the rule was meant, so it must not pass for a comment. */
static bool starts_with_cell_error(const char *line)
{
	const size_t length = strspn(line, "#/0ABCDEFGHIJKLMNOPQRSTUVWXYZ");

	return line[0] == '#' && isupper((unsigned char)line[1]) &&
	       (line[length] == '!' || line[length] == '?' || !strncmp(line, "#N/A", 4));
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

	if (!starts_with_cell_error(line))
		line[strcspn(line, "#")] = '\0';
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
