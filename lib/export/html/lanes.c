/*
 * All of the time goes out as planes of shares, whose size is fixed. Its end also goes out span by
 * span, for the ranks that have rows of their own, as far back as MOST_EXACT_SPANS reach.
 */
#include "lib/export/html/lanes.h"

#include <inttypes.h>
#include <sys/param.h>

#include "lib/analysis/spans.h"

/* A plane for each kind of doing comes first. */
#define PLANE_PATH DOING_NOTHING
#define PLANE_CAUSES (PLANE_PATH + 1)
#define PLANE_COUNT (PLANE_CAUSES + MARKED_CAUSES)

/* The exact spans' times have about this many units in all, which bounds their digits. */
#define EXACT_UNITS (INT64_C(1) << 30)
#define MOST_STEP_EDGES 2000
#define NO_ACTIVITY UINT32_MAX
#define NO_LANE UINT32_MAX

/* A row's host, or its devices. */
struct strip {
	float *planes[PLANE_COUNT];
	struct buffer lanes; /* JSON arrays, the last still open, of pairs: a length and a label */
	uint32_t lane;
};

struct drawing {
	struct sheet *sheet;
	const struct grid_rows *rows;
	struct axis axis;
	struct strip *strips;	      /* two for each row */
	size_t endings[GRID_COLUMNS]; /* spans that could be exact, by the column of their end */
	int64_t exact_from_ns, unit_ns;

	struct map label_numbers; /* from 1 */
	struct buffer labels;
	struct buffer hops;
	size_t hop_count;
	ptrdiff_t hop_strip;
	int64_t hops_from_ns;
};

/* Its index, or -1. */
static ptrdiff_t strip_of(const struct drawing *drawing, const struct span *span)
{
	const ptrdiff_t row = grid_row_of(drawing->rows, span->rank);

	return row < 0 ? -1 : 2 * row + span->is_on_device;
}

static bool is_alone(const struct drawing *drawing, ptrdiff_t strip)
{
	return strip >= 0 && drawing->rows->items[strip / 2].rank_count == 1;
}

static void add_shares(void *context, const struct span *span)
{
	struct drawing *drawing = context;
	const ptrdiff_t strip = strip_of(drawing, span);

	if (strip < 0)
		return;

	float **planes = drawing->strips[strip].planes;

	drawing->endings[axis_column(drawing->axis, span->to_ns)] += is_alone(drawing, strip);
	if (span->doing != DOING_NOTHING)
		plane_add(&planes[span->doing], drawing->axis, span->from_ns, span->to_ns);
	for (unsigned cause = 0; span->causes >> cause; cause++)
		if (span->causes >> cause & 1)
			plane_add(&planes[PLANE_CAUSES + cause], drawing->axis, span->from_ns,
				  span->to_ns);
}

/* The path's hops are pairs, the latest first: a strip, and the time until which it lies there. */
static void add_path(void *context, const struct span *span)
{
	struct drawing *drawing = context;
	const ptrdiff_t strip = strip_of(drawing, span);

	if (strip >= 0)
		plane_add(&drawing->strips[strip].planes[PLANE_PATH], drawing->axis, span->from_ns,
			  span->to_ns);
	if ((!drawing->hop_count || strip != drawing->hop_strip) &&
	    drawing->hop_count++ < MOST_HOPS)
		buffer_printf(&drawing->hops, "%s%td,%" PRId64, drawing->hops.size ? "," : "",
			      strip, span->to_ns - drawing->axis.from_ns);
	if (drawing->hop_count <= MOST_HOPS)
		drawing->hops_from_ns = span->from_ns;
	drawing->hop_strip = strip;
}

static void choose_exact_part(struct drawing *drawing)
{
	const struct axis axis = drawing->axis;
	size_t first = GRID_COLUMNS, count = 0;

	while (first && (count += drawing->endings[first - 1]) <= MOST_EXACT_SPANS)
		first--;
	drawing->exact_from_ns =
		axis.from_ns +
		(int64_t)(((__int128)axis.length_ns * first + GRID_COLUMNS - 1) / GRID_COLUMNS);
	drawing->unit_ns =
		1 + (axis.from_ns + axis.length_ns - drawing->exact_from_ns) / EXACT_UNITS;
}

/* A label is [doing, causes], and while there is room for them also a kind, a name and a site. */
static size_t label_of(struct drawing *drawing, const struct span *span)
{
	uint32_t key[] = {span->doing, span->causes, span->activity};
	struct buffer *out = &drawing->labels;
	SCOPED_BUFFER name = {0};

	if (span->doing == DOING_NOTHING ||
	    (out->size > LABELS_BYTES && !map_find(&drawing->label_numbers, key, sizeof(key))))
		key[2] = NO_ACTIVITY;

	size_t *number = map_get(&drawing->label_numbers, key, sizeof(key), sizeof(*number));

	if (*number)
		return *number - 1;
	*number = drawing->label_numbers.count;
	buffer_printf(out, "%s[%d,%u", out->size ? "," : "", span->doing, span->causes);
	if (key[2] != NO_ACTIVITY) {
		const struct description description = analysis_describe(
			drawing->sheet->analysed->analysis, span->activity, &name);

		buffer_printf(out, ",\"%s\",", description.kind);
		put_json_name(out, buffer_text(&name));
		buffer_putc(out, ',');
		put_json_name(out, description.site);
	}
	buffer_putc(out, ']');
	return *number - 1;
}

static int64_t in_units(const struct drawing *drawing, int64_t ns)
{
	return (clamp(ns, drawing->exact_from_ns, drawing->axis.from_ns + drawing->axis.length_ns) -
		drawing->exact_from_ns) /
	       drawing->unit_ns;
}

static void add_exact(void *context, const struct span *span)
{
	struct drawing *drawing = context;
	const int64_t length = in_units(drawing, span->to_ns) - in_units(drawing, span->from_ns);
	const ptrdiff_t index = length ? strip_of(drawing, span) : -1;

	if (!is_alone(drawing, index))
		return;

	struct strip *strip = &drawing->strips[index];

	buffer_printf(&strip->lanes, "%s%" PRId64 ",%zu",
		      !strip->lanes.size	  ? "["
		      : strip->lane != span->lane ? "],["
						  : ",",
		      length, label_of(drawing, span));
	strip->lane = span->lane;
}

static size_t count_planes(const struct strip *strips, size_t count)
{
	size_t planes = 0;

	for (size_t i = 0; i < count * PLANE_COUNT; i++)
		planes += strips[i / PLANE_COUNT].planes[i % PLANE_COUNT] != NULL;
	return planes;
}

static void put_strips(struct buffer *out, struct drawing *drawing)
{
	const size_t count = 2 * drawing->rows->count;
	size_t columns = GRID_COLUMNS;

	while (columns * count_planes(drawing->strips, count) > GRID_BYTES)
		columns /= 2;
	buffer_printf(out, ",\"columns\":%zu,\"strips\":[", columns);
	for (size_t i = 0; i < count; i++) {
		struct strip *strip = &drawing->strips[i];

		buffer_printf(out, "%s\n{\"lanes\":[%s%s],\"planes\":[", i ? "," : "",
			      buffer_text(&strip->lanes), strip->lanes.size ? "]" : "");
		for (size_t plane = 0; plane < PLANE_COUNT; plane++) {
			put_json_comma(out);
			/* The path lies on one rank at a time, and must not fade in a group. */
			plane_put(out, strip->planes[plane], columns,
				  plane == PLANE_PATH ? 1 : drawing->rows->items[i / 2].rank_count);
		}
		buffer_puts(out, "]}");
	}
	buffer_putc(out, ']');
}

static void put_step_edges(struct buffer *out, const struct drawing *drawing)
{
	const struct analysed *analysed = drawing->sheet->analysed;
	const size_t count = analysed->bounds.count, first = count - MIN(count, MOST_STEP_EDGES);

	buffer_printf(out, ",\"firstStep\":%" PRIu64 ",\"stepEdges\":[",
		      count ? analysed->list.steps[analysed->first_analysed + first].number : 0);
	for (size_t i = first; count && i <= count; i++)
		buffer_printf(out, "%s%" PRId64, i > first ? "," : "",
			      analysed->bounds.bounds[i] - drawing->axis.from_ns);
	buffer_putc(out, ']');
}

/* Its times count from `from`. */
static void put_drawing(struct buffer *out, struct drawing *drawing)
{
	const int64_t from_ns = drawing->axis.from_ns;

	buffer_printf(out,
		      ",\n\"timeline\":{\"from\":%" PRId64 ",\"length\":%" PRId64
		      ",\"exactFrom\":%" PRId64 ",\"unit\":%" PRId64 ",\"hopsFrom\":%" PRId64
		      ",\"hops\":[%s],\n\"labels\":[%s]",
		      from_ns, drawing->axis.length_ns, drawing->exact_from_ns - from_ns,
		      drawing->unit_ns, drawing->hops_from_ns - from_ns,
		      buffer_text(&drawing->hops), buffer_text(&drawing->labels));
	put_step_edges(out, drawing);
	put_strips(out, drawing);
	buffer_putc(out, '}');
}

static void drawing_free(struct drawing *drawing)
{
	for (size_t i = 0; i < 2 * drawing->rows->count; i++) {
		for (size_t plane = 0; plane < PLANE_COUNT; plane++)
			free(drawing->strips[i].planes[plane]);
		buffer_free(&drawing->strips[i].lanes);
	}
	free(drawing->strips);
	map_free(&drawing->label_numbers);
	buffer_free(&drawing->labels);
	buffer_free(&drawing->hops);
}

int put_lanes(struct sheet *sheet, const struct grid_rows *rows)
{
	struct analysis *analysis = sheet->analysed->analysis;
	const struct covered covered = analysis_covered(analysis);
	struct drawing drawing = {sheet,
				  rows,
				  {covered.from_ns, covered.to_ns - covered.from_ns},
				  .strips = must_calloc(2 * rows->count + 1, sizeof(struct strip))};
	int error = analysis_walk_ranks(analysis, add_shares, &drawing);
	const bool has_any = count_planes(drawing.strips, 2 * rows->count);

	if (!error && has_any) {
		choose_exact_part(&drawing);
		analysis_walk_path(analysis, add_path, &drawing);
		error = analysis_walk_ranks(analysis, add_exact, &drawing);
		put_drawing(&sheet->data, &drawing);
	}
	drawing_free(&drawing);
	return error ?: has_any;
}
