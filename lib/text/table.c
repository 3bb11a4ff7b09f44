#include "lib/text/table.h"

#include <inttypes.h>
#include <string.h>

#include "lib/text/escape.h"

/* One long cell must not pad every other row to its width. */
#define WIDEST_PADDING 40

static void end_cell(struct table *table, size_t start, bool is_number)
{
	const size_t column = table->cell_count++ % table->columns;
	const size_t width = table->cells.size - start;

	if (width > table->width[column] && width <= WIDEST_PADDING)
		table->width[column] = width;
	table->is_numeric[column] |= is_number;
	buffer_putc(&table->cells, '\0');
}

void table_begin(struct table *table, const char *header)
{
	*table = (struct table){.columns = 1};
	for (const char *at = header; *at; at++)
		table->columns += *at == ' ';
	while (*header) {
		const size_t start = table->cells.size, length = strcspn(header, " ");

		buffer_append(&table->cells, header, length);
		end_cell(table, start, false);
		header += length + (header[length] == ' ');
	}
}

void table_figure(struct table *table, const char *format, ...)
{
	const size_t start = table->cells.size;
	va_list arguments;

	va_start(arguments, format);
	buffer_vprintf(&table->cells, format, arguments);
	va_end(arguments);
	end_cell(table, start, true);
}

void table_count(struct table *table, uint64_t value)
{
	table_figure(table, "%" PRIu64, value);
}

void table_integer(struct table *table, int64_t value)
{
	table_figure(table, "%" PRId64, value);
}

void table_escaped(struct table *table, const char *text)
{
	const size_t start = table->cells.size;

	buffer_puts(&table->cells, text);
	end_cell(table, start, false);
}

void table_text(struct table *table, const char *text)
{
	const bool is_last = (table->cell_count + 1) % table->columns == 0;
	const size_t start = table->cells.size;
	SCOPED_BUFFER plain = {0};

	escape_plain(&plain, *text ? text : "-");
	for (size_t i = 0; i < plain.size; i++) {
		/* A space at either end would vanish into the padding. */
		if (plain.data[i] == ' ' && (!is_last || i == 0 || i == plain.size - 1))
			buffer_puts(&table->cells, "\\x20");
		else
			buffer_putc(&table->cells, plain.data[i]);
	}
	end_cell(table, start, false);
}

void table_finish(struct table *table, struct buffer *out)
{
	const char *cell = table->cells.data;

	for (size_t i = 0; i < table->cell_count; i++, cell += strlen(cell) + 1) {
		const size_t column = i % table->columns;
		const bool is_last = column == table->columns - 1;
		const int width = (int)table->width[column];

		/* No line starts with a space, so that `cut` and `grep ^` work. */
		if (table->is_numeric[column] && column > 0)
			buffer_printf(out, "%*s", width, cell);
		else
			buffer_printf(out, "%-*s", is_last ? 0 : width, cell);
		buffer_putc(out, is_last ? '\n' : ' ');
	}
	buffer_free(&table->cells);
}
