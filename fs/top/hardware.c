#include "fs/top/hardware.h"

#include <ctype.h>
#include <curses.h>
#include <string.h>

#include "lib/base/memory.h"
#include "lib/base/readings.h"

#define LINES_FOR_HARDWARE 20
#define LINES_FOR_A_ROW 8

/* The row of a host without devices has no number. */
static bool is_device(const char *row)
{
	row += strcspn(row, " ");
	return isdigit((unsigned char)row[strspn(row, " ")]);
}

static bool was_asked_for(const char *row)
{
	return strtol(row, NULL, 10) && !reading_comes_unasked(strrchr(row, ' ') + 1);
}

static void draw_rows(struct pen *pen, const struct buffer *table,
		      bool (*is_shown)(const char *row))
{
	SCOPED char *text = must_strdup(table->size ? table->data : "");
	char *rest = text;
	const char *header = strsep(&rest, "\n");
	int count = 0;

	for (const char *row; count < LINES / LINES_FOR_A_ROW && (row = strsep(&rest, "\n"));) {
		if (!strchr(row, ' ') || !is_shown(row))
			continue;
		if (!count++) {
			pen_write(pen, INK_HEADING, "%s", header);
			pen_end_line(pen, INK_HEADING);
		}
		pen_write(pen, INK_PLAIN, "%s", row);
		pen_end_line(pen, INK_PLAIN);
	}
}

void draw_hardware(struct pen *pen, const struct watch *watch)
{
	if (LINES < LINES_FOR_HARDWARE)
		return;
	draw_rows(pen, &watch->devices, is_device);
	draw_rows(pen, &watch->counters, was_asked_for);
}
