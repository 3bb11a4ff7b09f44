#include "lib/alerts/cells.h"

#include <string.h>

static const char *take_cell(char **line)
{
	const char *cell = strsep(line, " ");

	if (*line)
		*line += strspn(*line, " ");
	return cell && strcmp(cell, "-") != 0 ? cell : "";
}

bool alert_cells_read(char **rest, struct alert_cells *row)
{
	for (char *line; (line = strsep(rest, "\n"));) {
		const bool is_header = !strcmp(take_cell(&line), "TS");

		row->kind = take_cell(&line);
		row->ranks = take_cell(&line);
		row->site = take_cell(&line);
		row->text = line;
		if (line && !is_header)
			return true;
	}
	return false;
}
