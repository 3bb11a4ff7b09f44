/* Ranks against time in a bounded number of cells: the rows, and one measure along a row. */
#pragma once

#include "lib/export/html/sheet.h"
#include "lib/waits/render/rank_list.h"

#define GRID_COLUMNS 4096

/* One rank, or neighbours that are shown as their mean. */
struct grid_row {
	int32_t first, last;
	size_t rank_count;
};

struct grid_rows {
	struct grid_row *items; /* in order; the caller frees them */
	size_t count;
};

/* The ranks that the export is for. In a large job only the suspects and one peer are alone. */
struct grid_rows grid_rows_of(const struct sheet *sheet);

/* Its index, or -1. */
ptrdiff_t grid_row_of(const struct grid_rows *rows, int32_t rank);

/* As JSON: [first, last, count] for each. */
void grid_put_rows(struct buffer *out, const struct grid_rows *rows);

/* The time that the columns divide. It is not empty. */
struct axis {
	int64_t from_ns, length_ns;
};

/* A time outside the axis counts as its nearest end. */
size_t axis_column(struct axis axis, int64_t ns);

/* A plane has GRID_COLUMNS shares of time. It is NULL until some is added; the caller frees it. */
void plane_add(float **plane, struct axis axis, int64_t from_ns, int64_t to_ns);

/*
 * As a JSON string with a character for each of `columns`, which divides GRID_COLUMNS: from `]`
 * for none to `~` for all of the time of that many ranks. Without a plane it is empty.
 */
void plane_put(struct buffer *out, const float *plane, size_t columns, size_t rank_count);
