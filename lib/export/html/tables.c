#include "lib/export/html/tables.h"

#include <ctype.h>
#include <fnmatch.h>

#include "lib/text/table.h"
#include "lib/text/units.h"

#define ESCAPED_SPACE "\\x20"

/* A column's name tells what it holds. The first pattern that matches counts. */
static const struct column {
	const char *pattern;
	const char *class;
	struct quantity (*readable)(double value);
	const char *unit;
	size_t unit_letters; /* at the end of the name, which the unit makes needless */
} columns[] = {
	{"*_NS", "number", readable_duration, "", 3},
	{"*_PER_S", "number", readable_size, "/s", 6},
	{"*BYTES", "number", readable_size, "", 0},
	{"*PCT", "number share", NULL, "%", 0},
	{"@(NAME|COMMAND)", "name", NULL, "", 0},
	{"SITE", "site", NULL, "", 0},
	{"@(API|HOST|KIND|SCOPE|STATE|THROTTLE)", "word", NULL, "", 0},
	{"*", "number", NULL, "", 0},
};

struct cell {
	const char *text;
	size_t size;
};

/* The last one is free text. */
static struct cell take_cell(const char **line, bool is_last)
{
	const char *text = *line + strspn(*line, " ");
	const struct cell cell = {text, strcspn(text, is_last ? "\n" : " \n")};

	*line = text + cell.size;
	return cell;
}

static const struct column *put_heading(struct buffer *out, struct cell cell)
{
	SCOPED char *name = must_format("%.*s", (int)cell.size, cell.text);
	const struct column *column = columns;

	while (fnmatch(column->pattern, name, FNM_EXTMATCH))
		column++;
	buffer_printf(out, "<th class=\"%s\"><button>", column->class);
	for (size_t i = 0; i < cell.size - column->unit_letters; i++)
		buffer_putc(out, name[i] == '_' ? ' ' : name[i]);
	buffer_puts(out, "</button></th>");
	return column;
}

static void put_text(struct buffer *out, struct cell cell)
{
	const size_t size = size_of_characters(cell.text, cell.size, NAME_CHARACTERS);

	for (size_t at = 0, step; at < size; at += step) {
		const bool is_space =
			!strncmp(cell.text + at, ESCAPED_SPACE, strlen(ESCAPED_SPACE));

		/* An escape's second character must not be taken for the start of another. */
		step = is_space					? strlen(ESCAPED_SPACE)
		       : cell.text[at] == '\\' && at + 1 < size ? 2
								: 1;
		put_html_escaped(out, is_space ? " " : cell.text + at, is_space ? 1 : step);
	}
	buffer_puts(out, size < cell.size ? "..." : "");
}

static void put_cell(struct buffer *out, const struct column *column, struct cell cell)
{
	const bool is_figure = cell.size && isdigit((uint8_t)*cell.text);

	if (column->readable && is_figure) {
		const double value = strtod(cell.text, NULL);

		buffer_printf(out, "<td data-value=%.0f>%s", value, column->readable(value).text);
	} else {
		if (strncmp(column->class, "number", strlen("number")) != 0)
			buffer_printf(out, "<td class=%s>", column->class);
		else
			buffer_puts(out, "<td>");
		put_text(out, cell);
	}
	buffer_puts(out, is_figure ? column->unit : "");
}

static size_t count_lines(const char *text)
{
	size_t count = 0;

	for (; *text; text = next_line(text))
		count++;
	return count;
}

void put_table(struct buffer *out, const char *file, const char *text)
{
	const struct column *found[TABLE_MAX_COLUMNS];
	const size_t start = out->size, rows = count_lines(next_line(text));
	size_t count = 0, shown = 0;

	buffer_printf(out, "<div class=\"table\"><table id=\"%s-table\"><thead><tr>", file);
	for (struct cell cell; count < COUNT_OF(found) && (cell = take_cell(&text, false)).size;)
		found[count++] = put_heading(out, cell);
	buffer_puts(out, "</thead><tbody>");
	for (; shown < rows && out->size - start < TABLE_BYTES; shown++) {
		text = next_line(text);
		buffer_puts(out, "\n<tr>");
		for (size_t i = 0; i < count; i++)
			put_cell(out, found[i], take_cell(&text, i == count - 1));
	}
	buffer_puts(out, "</tbody></table></div>\n");
	if (shown < rows)
		buffer_printf(
			out,
			"<p class=\"note\">These are the first %zu of %zu rows. The session's "
			"file <code>%s</code> has all.</p>\n",
			shown, rows, file);
}

void put_folded_table(struct buffer *out, const char *title, const char *file, const char *text)
{
	if (!table_has_rows(text))
		return;
	buffer_printf(out, "<details><summary>%s <small>%zu</small></summary>", title,
		      count_lines(next_line(text)));
	put_table(out, file, text);
	buffer_puts(out, "</details>\n");
}
