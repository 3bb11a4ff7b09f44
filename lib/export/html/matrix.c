#include <sys/param.h>

#include "lib/export/html/charts.h"

/* A row of `messages`. */
struct pair {
	long from, to;
	double messages, bytes;
};

/* False for one that leaves the world. */
static bool read_pair(const char *line, struct pair *pair)
{
	char *rest;

	pair->from = strtol(line, &rest, 10);
	pair->to = strtol(rest, &rest, 10);
	pair->messages = strtod(rest, &rest);
	pair->bytes = strtod(rest, &rest);
	return MIN(pair->from, pair->to) >= 0 && MAX(pair->from, pair->to) < LIMIT_RANK;
}

bool put_matrix(struct sheet *sheet)
{
	SCOPED_BUFFER table = {0};
	long first = LIMIT_RANK, last = -1;
	struct pair pair;

	sheet_table(sheet, "messages", render_messages, &table);
	for (const char *line = next_line(table.data); *line; line = next_line(line))
		if (read_pair(line, &pair)) {
			first = MIN(first, MIN(pair.from, pair.to));
			last = MAX(last, MAX(pair.from, pair.to));
		}
	if (last < first)
		return false;

	const long group = howmany(last - first + 1, MOST_MATRIX_SIDE);
	const long side = howmany(last - first + 1, group);
	SCOPED struct pair *cells = must_calloc((size_t)(side * side), sizeof(*cells));

	for (const char *line = next_line(table.data); *line; line = next_line(line))
		if (read_pair(line, &pair)) {
			struct pair *cell = &cells[(pair.from - first) / group * side +
						   (pair.to - first) / group];

			cell->messages += pair.messages;
			cell->bytes += pair.bytes;
		}
	buffer_printf(&sheet->data,
		      ",\n\"matrix\":{\"first\":%ld,\"last\":%ld,\"group\":%ld,\"cells\":[", first,
		      last, group);
	for (long i = 0; i < side * side; i++) {
		if (cells[i].messages <= 0)
			continue;
		put_json_comma(&sheet->data);
		buffer_printf(&sheet->data, "[%ld,%ld,%.4g,%.4g]", i / side, i % side,
			      cells[i].messages, cells[i].bytes);
	}
	buffer_puts(&sheet->data, "]}");
	return true;
}
