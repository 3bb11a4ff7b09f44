#include "lib/analysis/model/marks.h"

/* A cell's key has room for this many. */
#define MOST_SCOPES (1U << 20)

static int by_start(const void *left, const void *right)
{
	const struct record *a = left, *b = right;

	return ORDER(a->start, b->start) ?: ORDER(b->end, a->end);
}

void marks_open(struct marks *marks, struct draft *draft, const struct track *ranges)
{
	*marks = (struct marks){.draft = draft, .ranges = ranges->records, .count = ranges->count};
	ARRAY_SORT(marks->ranges, marks->count, by_start);
}

static uint32_t family_of(const struct marks *marks, const struct record *range)
{
	return marks->draft->model->words.places[range->place].family;
}

static void enter(struct marks *marks, const struct record *range)
{
	struct model *model = marks->draft->model;
	const struct scope inner = {marks->scope, family_of(marks, range)};

	if (model->scope_count == MOST_SCOPES)
		return;
	marks->scope = 1 + number_of(&marks->draft->scopes, inner.parent, inner.place);
	if (marks->scope == model->scope_count)
		*ARRAY_PUSH(model->scopes, model->scope_count) = inner;
}

/* One that falls within a call, or before the extent, changes only the scope. */
static void lay(struct marks *marks, const struct record *range, int64_t ns)
{
	struct model *model = marks->draft->model;

	ns -= model->extent.from_ns;
	if (ns >= model->time[2 * model->op_count - 1])
		add_op(marks->draft,
		       (struct op){family_of(marks, range), marks->scope,
				   (uint32_t)model->lane_count - 1, .partner = NONE},
		       ns, ns);
}

static size_t first_to_end(const struct marks *marks)
{
	size_t first = marks->depth - 1;

	for (size_t i = first; i--;)
		if (marks->open[i]->end < marks->open[first]->end)
			first = i;
	return first;
}

/* Ranges that began on one thread and ended on another need not nest. */
static void end_range(struct marks *marks, size_t at)
{
	const struct model *model = marks->draft->model;

	lay(marks, marks->open[at], marks->open[at]->end);
	for (size_t i = at; i < marks->depth; i++)
		marks->scope = model->scopes[marks->scope].parent;
	for (marks->depth--; at < marks->depth; at++)
		enter(marks, marks->open[at] = marks->open[at + 1]);
}

void marks_lay_until(struct marks *marks, int64_t ns)
{
	ns += marks->draft->model->extent.from_ns;
	while (marks->depth || marks->next < marks->count) {
		const int64_t start =
			marks->next < marks->count ? marks->ranges[marks->next].start : INT64_MAX;
		const size_t ending = marks->depth ? first_to_end(marks) : 0;

		if (marks->depth && marks->open[ending]->end <= MIN(start, ns)) {
			end_range(marks, ending);
		} else if (start > ns) {
			return;
		} else if (marks->depth < MOST_OPEN_RANGES) {
			lay(marks, &marks->ranges[marks->next], start);
			enter(marks, marks->open[marks->depth++] = &marks->ranges[marks->next++]);
		} else {
			marks->next++;
		}
	}
}
