/* Reading the `alerts` file back, for those who show it. */
#pragma once

#include <stdbool.h>

/* They stay escaped. A cell that was `-` is empty. */
struct alert_cells {
	const char *kind, *ranks, *site, *text;
};

/* Cuts the next row out of the file's text, passing over the header. False at the end. */
bool alert_cells_read(char **rest, struct alert_cells *row);
