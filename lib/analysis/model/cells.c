#include "lib/analysis/model/cells.h"

#include "lib/abi/clock.h"
#include "lib/base/memory.h"

/*
 * The host's work between two of a device's calls is part of launching if it is this short on
 * average: between two launches, and next to a wait.
 */
#define BETWEEN_LAUNCHES_NS (2500 * NS_PER_US)
#define BESIDE_WAIT_NS (300 * NS_PER_US)

#define QUANTILE_POINTS 127

struct sorting {
	struct model *model;
	struct numbering activities, cells;
};

static enum kind kind_of_work(const struct model *model, uint32_t scope)
{
	static const char *const ranges[KIND_COUNT] = {
		[KIND_INPUT] = "data", [KIND_GC] = "gc", [KIND_CHECKPOINT] = "checkpoint"};

	for (; scope; scope = model->scopes[scope].parent) {
		const char *name = model->words.places[model->scopes[scope].place].name->text;

		for (enum kind kind = 0; kind < KIND_COUNT; kind++)
			if (ranges[kind] && !strcmp(name, ranges[kind]))
				return kind;
	}
	return KIND_COMPUTE;
}

static bool is_range(const struct model *model, uint32_t place, const char *name)
{
	return place != NONE && model->words.places[place].type == EVENT_RANGE &&
	       !strcmp(model->words.places[place].name->text, name);
}

/* The range ends with the last write. Syncing, renaming and uploading come before the next phase.
 */
static bool finishes_checkpoint(const struct model *model, const struct activity *activity)
{
	return is_range(model, activity->before, "checkpoint") &&
	       model->words.places[activity->before].api == API_TORCH &&
	       !is_range(model, activity->place, "backward");
}

static enum kind kind_of(const struct model *model, const struct activity *activity,
			 const struct op *op)
{
	const struct place *place = &model->words.places[op->place];

	if (activity->phase == PHASE_BETWEEN && finishes_checkpoint(model, activity))
		return KIND_CHECKPOINT;
	if (activity->phase != PHASE_INSIDE)
		return activity->phase == PHASE_QUEUED ? KIND_LAUNCH
						       : kind_of_work(model, activity->scope);
	if (op->flags & OP_TRANSFERS)
		return KIND_TRANSFER;
	if (place->type == EVENT_KERNEL || place->type == EVENT_COPY)
		return place->type == EVENT_KERNEL ? KIND_KERNEL : KIND_COPY;
	if (place->type == EVENT_RANGE)
		return KIND_COMPUTE;
	return place->roles & (ROLE_SUBMITS | ROLE_AWAITS_QUEUE) ? KIND_LAUNCH : KIND_CALL;
}

/* Places, scopes and ranks are too few to overflow their bits: there are more events than any. */
static uint32_t cell_for(struct sorting *sorting, struct activity activity, const struct op *op,
			 uint32_t rank, uint32_t partner)
{
	struct model *model = sorting->model;
	const bool receives = partner != NONE && op->flags & OP_RECEIVES;
	const uint64_t what = (uint64_t)activity.place << 40 |
			      (uint64_t)(activity.before + 1) << 16 | (uint64_t)activity.size << 8 |
			      (uint64_t)receives << 3 | (uint64_t)activity.is_blind << 2 |
			      activity.phase;
	const uint32_t number =
		number_of(&sorting->cells, what,
			  (uint64_t)activity.scope << 44 | (uint64_t)rank << 22 | (partner + 1));

	if (number < model->cell_count)
		return number;

	const uint32_t index = number_of(&sorting->activities, what, activity.scope);

	activity.kind = kind_of(model, &activity, op);
	if (index == model->activity_count)
		*ARRAY_PUSH(model->activities, model->activity_count) = activity;
	*ARRAY_PUSH(model->cells, model->cell_count) =
		(struct cell){index, rank, .partner = partner};
	return number;
}

/* What came before a lane's first operation is not known, but a loop does the same each time. */
static uint32_t place_before_lane(const struct model *model, const struct lane *lane)
{
	const struct op *ops = model->ops;

	for (uint32_t op = lane->first_op + 2; op < lane->end_op; op++)
		if (ops[op].place == ops[lane->first_op + 1].place)
			return ops[op - 1].place;
	return model->extent.has_start ? NONE : ops[lane->end_op - 1].place;
}

static void add_point(struct model *model, uint32_t point, uint32_t cell)
{
	model->cell_of[point] = cell;
	model->cells[cell].count++;
	model->cells[cell].total_ns += model->own[point];
}

static void sort_lane(struct sorting *sorting, const struct lane *lane)
{
	struct model *model = sorting->model;
	const bool is_queue = lane->kind == LANE_QUEUE;
	uint32_t before = is_queue ? NONE : place_before_lane(model, lane);

	for (uint32_t i = lane->first_op + 1; i < lane->end_op; i++) {
		const struct op *op = &model->ops[i];
		const bool transfers = op->flags & OP_TRANSFERS;
		const struct activity lead = {.phase = is_queue ? PHASE_QUEUED : PHASE_BETWEEN,
					      before,
					      op->place,
					      .scope = op->scope};
		const struct activity body = {.phase = PHASE_INSIDE,
					      NONE,
					      op->place,
					      op->scope,
					      transfers ? op->size : 0,
					      .is_blind = transfers && op->flags & OP_IS_BLIND};
		const uint32_t cell = cell_for(sorting, body, op, lane->rank, op->partner);

		add_point(model, START_OF(i), cell_for(sorting, lead, op, lane->rank, NONE));
		add_point(model, END_OF(i), cell);
		model->cells[cell].flags |= op->flags;
		before = is_queue ? NONE : op->place;
	}
}

static unsigned device_roles(const struct model *model, uint32_t place)
{
	return place == NONE
		       ? 0
		       : model->words.places[place].roles & (ROLE_SUBMITS | ROLE_AWAITS_QUEUE);
}

/* The rank that is quickest at it decides, so that a slow one is compared with its like. */
static void find_launch_overheads(struct model *model)
{
	for (const struct cell *cell = model->cells; cell < model->cells + model->cell_count;
	     cell++) {
		struct activity *activity = &model->activities[cell->activity];
		const unsigned before = device_roles(model, activity->before);
		const unsigned after = device_roles(model, activity->place);

		if (activity->kind == KIND_COMPUTE && activity->phase == PHASE_BETWEEN && before &&
		    after & ROLE_SUBMITS && cell->count >= 3 &&
		    cell->total_ns / cell->count <
			    (before & ROLE_SUBMITS ? BETWEEN_LAUNCHES_NS : BESIDE_WAIT_NS))
			activity->kind = KIND_LAUNCH;
	}
}

static void list_members(struct model *model)
{
	uint32_t count = 0;

	for (struct cell *cell = model->cells; cell < model->cells + model->cell_count; cell++) {
		cell->first = count;
		count += cell->count;
		cell->count = 0;
	}
	model->members = must_realloc(NULL, count + 1, sizeof(*model->members));
	for (uint32_t point = 0; point < 2 * model->op_count; point++)
		if (model->cell_of[point] != NONE) {
			struct cell *cell = &model->cells[model->cell_of[point]];

			model->members[cell->first + cell->count++] = point;
		}
}

static void list_alike(struct model *model)
{
	uint32_t count = 0;

	for (size_t i = 0; i < model->cell_count; i++)
		model->activities[model->cells[i].activity].count++;
	for (size_t i = 0; i < model->activity_count; i++) {
		model->activities[i].first = count;
		count += model->activities[i].count;
		model->activities[i].count = 0;
	}
	model->alike = must_calloc(count + 1, sizeof(*model->alike));
	for (uint32_t i = 0; i < model->cell_count; i++) {
		struct activity *activity = &model->activities[model->cells[i].activity];

		model->alike[activity->first + activity->count++] = i;
	}
}

static int compare_times(const void *left, const void *right)
{
	return ORDER(*(const int64_t *)left, *(const int64_t *)right);
}

int64_t quantile_of(int64_t *times, size_t count, double share)
{
	ARRAY_SORT(times, count, compare_times);
	return count ? times[(size_t)(share * (double)(count - 1))] : 0;
}

size_t cell_sample(const struct model *model, const struct cell *cell, int64_t *times, size_t most)
{
	const size_t count = cell->count < most ? cell->count : most;

	/* The golden ratio spreads the choice evenly, and keeps time with no period of the loop. */
	for (uint32_t i = 0; i < count; i++) {
		const uint64_t spread = (uint64_t)(i * UINT32_C(2654435769)) * cell->count >> 32;

		times[i] = model->own[model->members[cell->first +
						     (count < cell->count ? spread : i)]];
	}
	return count;
}

int64_t cell_quantile(const struct model *model, const struct cell *cell, double share)
{
	int64_t times[QUANTILE_POINTS];

	return quantile_of(times, cell_sample(model, cell, times, QUANTILE_POINTS), share);
}

void cells_make(struct model *model)
{
	SCOPED struct sorting *sorting = must_calloc(1, sizeof(*sorting));
	const size_t points = 2 * model->op_count;

	sorting->model = model;
	model->cell_of = must_realloc(NULL, points + 1, sizeof(*model->cell_of));
	memset(model->cell_of, 0xff, points * sizeof(*model->cell_of));
	for (size_t i = 0; i < model->lane_count; i++)
		sort_lane(sorting, &model->lanes[i]);
	map_free(&sorting->activities.map);
	map_free(&sorting->cells.map);
	find_launch_overheads(model);
	list_members(model);
	list_alike(model);
}
