#include "lib/analysis/spans.h"

#include <sys/param.h>

#include "lib/analysis/model/cells.h"
#include "lib/analysis/phrases.h"

static enum doing doing_of(const struct activity *activity)
{
	if (activity->kind == KIND_COMPUTE || activity->kind == KIND_KERNEL)
		return activity->kind == KIND_KERNEL ? DOING_KERNEL : DOING_COMPUTE;
	return activity->kind == KIND_TRANSFER || activity->kind == KIND_COPY ? DOING_TRANSFER
									      : DOING_OVERHEAD;
}

/* The time that a point owns, which ends at it. */
static struct span own_span(const struct model *model, uint32_t point)
{
	const struct cell *cell = &model->cells[model->cell_of[point]];
	const int64_t to_ns = model->extent.from_ns + model->time[point];

	return (struct span){.from_ns = to_ns - model->own[point],
			     .to_ns = to_ns,
			     .rank = model->ranks[cell->rank].number,
			     .is_on_device = lane_of(model, point)->kind == LANE_QUEUE,
			     .doing = doing_of(activity_of(model, cell)),
			     .lane = model->ops[OP_OF(point)].lane,
			     .activity = cell->activity};
}

void analysis_walk_path(const struct analysis *analysis, span_visitor *visit, void *context)
{
	const struct model *model = &analysis->model;

	if (is_blank(model))
		return;
	for (uint32_t point = model->last_point; model->time[point];
	     point = binding_of(model, point))
		if (model->cell_of[point] != NONE && model->own[point]) {
			const struct span span = own_span(model, point);

			visit(context, &span);
		}
}

static size_t count_marked(const struct analysis *analysis)
{
	return analysis->verdict.kind == VERDICT_UNKNOWN
		       ? 0
		       : MIN(analysis->causes.count, MARKED_CAUSES);
}

static bool is_part_of(const struct model *model, const struct cause *cause,
		       const struct cell *cell)
{
	const struct cell *named = &model->cells[cause->cell];
	const bool is_of_kind = activity_of(model, cell)->kind == cause->kind;

	if (cause->type == CAUSE_EVERYWHERE)
		return is_of_kind;
	if (cause->type == CAUSE_SLOW_SENDER)
		return is_of_kind && cell->partner != NONE &&
		       (cell->rank == *cause->ranks || cell->partner == *cause->ranks);
	if (cause->type == CAUSE_SLOW_LINK)
		return is_of_kind &&
		       ((cell->rank == named->rank && cell->partner == named->partner) ||
			(cell->rank == named->partner && cell->partner == named->rank));
	return cell->activity == named->activity &&
	       (!cause->rank_count || bsearch(&cell->rank, cause->ranks, cause->rank_count,
					      sizeof(*cause->ranks), compare_indexes));
}

/* By cell, a span's `causes`. The caller frees it. */
static uint8_t *mark_cells(const struct analysis *analysis)
{
	const struct model *model = &analysis->model;
	uint8_t *marks = must_calloc(model->cell_count + 1, sizeof(*marks));

	for (size_t row = 0; row < count_marked(analysis); row++)
		FOR_EACH_CELL(model)
			if (is_part_of(model, &analysis->causes.items[row], cell))
				marks[cell - model->cells] |= (uint8_t)(1U << row);
	return marks;
}

static enum doing waiting_before(const struct model *model, uint32_t point)
{
	const uint32_t source = binding_of(model, point);
	const struct lane *lane = lane_of(model, point);

	if (lane->kind == LANE_QUEUE && point == START_OF(OP_OF(point)))
		return DOING_NOTHING;
	return !is_meeting(model, source) && lane_of(model, source)->kind == LANE_QUEUE &&
			       lane_of(model, source)->rank == lane->rank
		       ? DOING_AWAIT_DEVICE
		       : DOING_AWAIT_RANK;
}

static void walk_lane(const struct model *model, const struct lane *lane, const uint8_t *marks,
		      span_visitor *visit, void *context)
{
	for (uint32_t point = START_OF(lane->first_op + 1); point < START_OF(lane->end_op);
	     point++) {
		struct span own = own_span(model, point), wait = own;

		wait.from_ns = model->extent.from_ns + model->time[point - 1];
		wait.to_ns = own.from_ns;
		if (wait.to_ns > wait.from_ns) {
			wait.doing = waiting_before(model, point);
			visit(context, &wait);
		}
		own.causes = marks[model->cell_of[point]];
		if (own.to_ns > own.from_ns)
			visit(context, &own);
	}
}

int analysis_walk_ranks(struct analysis *analysis, span_visitor *visit, void *context)
{
	const struct model *model = &analysis->model;
	struct verdict verdict;
	int error = analysis_verdict(analysis, &verdict);

	if (error || is_blank(model))
		return error;

	SCOPED uint8_t *marks = mark_cells(analysis);

	for (uint32_t i = 0; i < model->lane_count && !error; i++) {
		const struct lane *lane = &model->lanes[i];

		if (lane->kind == LANE_QUEUE || i == model->ranks[lane->rank].first_lane)
			walk_lane(model, lane, marks, visit, context);
		error = task_advance(model->task, 1, 1);
	}
	return error;
}

struct description analysis_describe(const struct analysis *analysis, uint32_t activity,
				     struct buffer *name)
{
	const struct model *model = &analysis->model;
	const struct activity *described = &model->activities[activity];

	put_activity(name, model, described, NULL);
	return (struct description){kind_names[described->kind], site_of(model, described, NULL)};
}

void analysis_add_suspects(const struct analysis *analysis, size_t most, struct rank_list *ranks)
{
	for (size_t row = 0; row < count_marked(analysis); row++) {
		const struct cause *cause = &analysis->causes.items[row];

		for (size_t i = 0; i < MIN(cause->rank_count, most); i++)
			rank_list_add(ranks, analysis->model.ranks[cause->ranks[i]].number);
	}
}
