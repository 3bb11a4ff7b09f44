#include "lib/export/html/grid.h"

#include <math.h>
#include <sys/param.h>

#include "lib/analysis/spans.h"

#define MOST_SINGLE_ROWS 64
#define GROUPS 24
#define SUSPECTS_OF_A_CAUSE 3
#define MOST_SUSPECTS 8

/* No character from this one up to `~` needs an escape in JSON or in a script element. */
#define LEVEL_NONE ']'
#define LEVELS ('~' - LEVEL_NONE)

static struct rank_list list_ranks(const struct sheet *sheet)
{
	const struct map *processes =
		&(sheet->counted ?: sheet->exporting->task->totals)->processes;
	const struct rank_blame *analysed;
	const size_t analysed_count = analysis_blame(sheet->analysed->analysis, &analysed);
	struct rank_list list = {0};
	size_t kept = 0;

	for (size_t i = 0; i < processes->count; i++)
		rank_list_add(&list, ((const struct process_row *)processes->values[i])->info.rank);
	for (size_t i = 0; i < analysed_count; i++)
		rank_list_add(&list, analysed[i].rank);
	for (size_t i = 0; i < list.count; i++)
		if (list.ranks[i] >= 0 &&
		    rank_set_has(&sheet->exporting->window.ranks, list.ranks[i]))
			list.ranks[kept++] = list.ranks[i];
	list.count = kept ? sort_unique(list.ranks, kept) : 0;
	return list;
}

static bool is_suspect(const struct rank_list *suspects, int32_t rank)
{
	for (size_t i = 0; i < MIN(suspects->count, MOST_SUSPECTS); i++)
		if (suspects->ranks[i] == rank)
			return true;
	return false;
}

struct grid_rows grid_rows_of(const struct sheet *sheet)
{
	struct rank_list ranks = list_ranks(sheet), suspects = {0};
	const size_t group = ranks.count > MOST_SINGLE_ROWS ? howmany(ranks.count, GROUPS) : 1;
	struct grid_rows rows = {0};
	bool has_peer = false, was_alone = true;

	analysis_add_suspects(sheet->analysed->analysis, SUSPECTS_OF_A_CAUSE, &suspects);
	for (size_t i = 0; i < ranks.count; i++) {
		const bool is_suspected = is_suspect(&suspects, ranks.ranks[i]);
		const bool is_alone = is_suspected || !has_peer;

		if (is_alone || was_alone || i % group == 0)
			ARRAY_PUSH(rows.items, rows.count)->first = ranks.ranks[i];
		rows.items[rows.count - 1].last = ranks.ranks[i];
		rows.items[rows.count - 1].rank_count++;
		has_peer |= !is_suspected;
		was_alone = is_alone;
	}
	free(ranks.ranks);
	free(suspects.ranks);
	return rows;
}

static int compare_with_row(const void *rank, const void *item)
{
	const struct grid_row *row = item;

	return (*(const int32_t *)rank > row->last) - (*(const int32_t *)rank < row->first);
}

ptrdiff_t grid_row_of(const struct grid_rows *rows, int32_t rank)
{
	const struct grid_row *row = rows->count ? bsearch(&rank, rows->items, rows->count,
							   sizeof(*row), compare_with_row)
						 : NULL;

	return row ? row - rows->items : -1;
}

void grid_put_rows(struct buffer *out, const struct grid_rows *rows)
{
	buffer_putc(out, '[');
	for (size_t i = 0; i < rows->count; i++)
		buffer_printf(out, "%s[%d,%d,%zu]", i ? "," : "", rows->items[i].first,
			      rows->items[i].last, rows->items[i].rank_count);
	buffer_putc(out, ']');
}

/* In columns from the start. */
static double axis_place(struct axis axis, int64_t ns)
{
	return (double)(clamp(ns, axis.from_ns, axis.from_ns + axis.length_ns) - axis.from_ns) *
	       GRID_COLUMNS / (double)axis.length_ns;
}

size_t axis_column(struct axis axis, int64_t ns)
{
	return MIN((size_t)axis_place(axis, ns), GRID_COLUMNS - 1);
}

void plane_add(float **plane, struct axis axis, int64_t from_ns, int64_t to_ns)
{
	const double from = axis_place(axis, from_ns), to = axis_place(axis, to_ns);

	*plane = *plane ?: must_calloc(GRID_COLUMNS, sizeof(**plane));
	for (int column = (int)from; column < to && column < GRID_COLUMNS; column++)
		(*plane)[column] += (float)(MIN(to, column + 1) - MAX(from, column));
}

void plane_put(struct buffer *out, const float *plane, size_t columns, size_t rank_count)
{
	const size_t merged = GRID_COLUMNS / columns;

	buffer_putc(out, '"');
	for (size_t column = 0; plane && column < columns; column++) {
		double sum = 0;

		for (size_t i = 0; i < merged; i++)
			sum += plane[column * merged + i];
		buffer_putc(out,
			    (char)(LEVEL_NONE +
				   lround(LEVELS * fmin(sum / (double)(merged * rank_count), 1))));
	}
	buffer_putc(out, '"');
}
