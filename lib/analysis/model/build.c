#include "lib/analysis/model/build.h"

#include "lib/analysis/model/cells.h"
#include "lib/analysis/model/collectives.h"
#include "lib/analysis/model/lanes.h"
#include "lib/analysis/model/messages.h"

struct ranked {
	const struct captured_process *process;
	size_t records;
};

static int by_rank(const void *left, const void *right)
{
	const struct ranked *a = left, *b = right;

	return ORDER(a->process->rank, b->process->rank)
		       ?: ORDER(b->records, a->records) ?: ORDER(a->process, b->process);
}

static int add_lanes(struct draft *draft)
{
	struct model *model = draft->model;
	const struct capture *capture = draft->capture;
	SCOPED struct ranked *all = must_calloc(capture->process_count + 1, sizeof(*all));
	size_t count = 0;
	int error = 0;

	for (size_t i = 0; i < capture->process_count; i++) {
		all[count] = (struct ranked){&capture->processes[i], 0};
		FOR_EACH_TRACK(capture, &capture->processes[i])
			all[count].records += track->count;
		count += all[count].records && capture->processes[i].job == model->extent.job;
	}
	ARRAY_SORT(all, count, by_rank);
	for (size_t i = 0; i < count && !(error = task_advance(model->task, 1, 1)); i++) {
		const struct captured_process *process = all[i].process;

		if (!i || process->rank != all[i - 1].process->rank)
			*ARRAY_PUSH(model->ranks, model->rank_count) =
				(struct rank){process->rank, process->node,
					      .first_lane = (uint32_t)model->lane_count};
		draft->rank = (uint32_t)model->rank_count - 1;
		lanes_add_process(draft, process);
		model->ranks[draft->rank].end_lane = (uint32_t)model->lane_count;
		model->ranks[draft->rank].delay_ns =
			MAX(model->ranks[draft->rank].delay_ns, process->delay_ns);
		model->has_delays |= process->delay_ns > 0;
		model->world_size = MAX(model->world_size, process->rank + 1);
	}
	return error;
}

/* An operation that outlasts the extent lacks its partners only because they came after it. */
static void cut_loose_ends(struct draft *draft)
{
	struct model *model = draft->model;

	for (size_t i = 0; i < model->lane_count; i++) {
		const uint32_t last = model->lanes[i].end_op - 1;
		const struct op *op = &model->ops[last];

		if (op->place == NONE || end_time(draft, last) <= draft->to_ns)
			continue;
		if (op->flags & OP_IS_BLIND || place_of_op(model, last)->roles & ROLE_AWAITS_QUEUE)
			model->time[END_OF(last)] = start_time(draft, last);
	}
}

static void index_edges(struct draft *draft)
{
	struct model *model = draft->model;
	const size_t points = 2 * model->op_count;
	uint32_t *first = model->first_source = must_calloc(points + 2, sizeof(*first));

	model->sources = must_realloc(NULL, draft->edge_count + 1, sizeof(*model->sources));
	for (size_t i = 0; i < draft->edge_count; i++)
		first[draft->edges[i].to + 2]++;
	for (size_t i = 2; i < points + 2; i++)
		first[i] += first[i - 1];
	for (size_t i = 0; i < draft->edge_count; i++)
		model->sources[first[draft->edges[i].to + 1]++] = draft->edges[i].from;
	for (uint32_t point = 1; point < points; point += 2)
		for (uint32_t i = first[point] + 1;
		     is_meeting(model, point) && i < first[point + 1]; i++)
			if (model->sources[i] < model->sources[i - 1]) {
				qsort(&model->sources[first[point]],
				      first[point + 1] - first[point], sizeof(*model->sources),
				      compare_indexes);
				break;
			}
}

/* A lane or a meeting that is being brought up to a point. */
struct errand {
	uint32_t goal;
	uint32_t point;	 /* that is next */
	uint32_t source; /* the index of that one's that is next */
};

struct walk {
	struct model *model;
	uint8_t *states;   /* by point */
	uint32_t *reached; /* by lane: its next point */
	struct errand *errands;
	size_t depth;
};

enum state {
	UNVISITED,
	WAITING,
	PLACED
};

static uint32_t next_before(const struct walk *walk, uint32_t point)
{
	return is_meeting(walk->model, point) ? point
					      : walk->reached[walk->model->ops[OP_OF(point)].lane];
}

static void begin_errand(struct walk *walk, uint32_t goal)
{
	const uint32_t next = next_before(walk, goal);

	walk->errands[walk->depth++] = (struct errand){goal, next, walk->model->first_source[next]};
}

/* Where clocks put an effect before its cause, the effect is moved, and what follows makes up. */
static void place_point(struct walk *walk, uint32_t point)
{
	struct model *model = walk->model;
	const uint32_t binding = binding_of(model, point);
	const int64_t ready_ns = model->time[binding];

	model->time[point] =
		is_meeting(model, point) ? ready_ns : MAX(model->time[point], ready_ns);
	model->own[point] = model->time[point] - ready_ns;
	model->order[model->order_count++] = point;
	walk->states[point] = PLACED;
	if (is_meeting(model, point))
		model->ops[OP_OF(point)].last_entry = binding;
	else
		walk->reached[model->ops[OP_OF(point)].lane]++;
}

/* Most points have no source, and need none of the bookkeeping. */
static void place_plain_points(struct walk *walk, struct errand *errand)
{
	struct model *model = walk->model;
	const uint32_t *first = model->first_source;
	uint32_t *order = model->order + model->order_count, point = errand->point;
	int64_t *time = model->time, *own = model->own, now = time[point - 1];

	for (; point < errand->goal && first[point] == first[point + 1]; point++) {
		own[point] = MAX(time[point] - now, 0);
		time[point] = now += own[point];
		*order++ = point;
	}
	if (point == errand->point)
		return;
	memset(&walk->states[errand->point], PLACED, point - errand->point);
	model->order_count += point - errand->point;
	walk->reached[model->ops[OP_OF(point)].lane] = errand->point = point;
}

static void run_errands(struct walk *walk)
{
	struct model *model = walk->model;

	while (walk->depth) {
		struct errand *errand = &walk->errands[walk->depth - 1];

		place_plain_points(walk, errand);

		const uint32_t point = errand->point;

		if (errand->source == model->first_source[point + 1]) {
			place_point(walk, point);
			walk->depth -= errand->point++ == errand->goal;
			continue;
		}

		uint32_t *source = &model->sources[errand->source++];

		if (walk->states[*source] == PLACED)
			continue;
		walk->states[point] = WAITING;
		/* Only wrong clocks or a wrong pairing make a cycle. Its last edge is dropped. */
		if (walk->states[next_before(walk, *source)] == WAITING)
			*source = point - 1;
		else
			begin_errand(walk, *source);
	}
}

static void order_points(struct model *model)
{
	const size_t points = 2 * model->op_count;
	SCOPED uint8_t *states = must_calloc(points + 1, 1);
	SCOPED uint32_t *reached = must_calloc(model->lane_count + 1, sizeof(*reached));
	/* Each lane has one errand at a time, and a meeting's is always begun by a lane's. */
	SCOPED struct errand *errands = must_calloc(2 * model->lane_count + 1, sizeof(*errands));
	struct walk walk = {model, states, reached, errands, 0};

	model->own = must_calloc(points + 1, sizeof(*model->own));
	model->order = must_realloc(NULL, points + 1, sizeof(*model->order));
	for (size_t i = 0; i < model->lane_count; i++)
		reached[i] = START_OF(model->lanes[i].first_op + 1);
	for (size_t i = 0; i < model->lane_count; i++) {
		const uint32_t last = END_OF(model->lanes[i].end_op - 1);

		if (reached[i] <= last)
			begin_errand(&walk, last);
		run_errands(&walk);
	}
}

/* The walk back from the end, along the edges that bound. */
static void find_path(struct model *model)
{
	uint32_t point = NONE;

	for (const struct lane *lane = model->lanes; lane < model->lanes + model->lane_count;
	     lane++)
		if (lane->kind != LANE_THREAD &&
		    model->time[END_OF(lane->end_op - 1)] > model->length_ns) {
			point = model->last_point = END_OF(lane->end_op - 1);
			model->length_ns = model->time[point];
		}
	for (; point != NONE && model->time[point]; point = binding_of(model, point))
		if (model->cell_of[point] != NONE)
			model->cells[model->cell_of[point]].on_path_ns += model->own[point];
}

static int draw(struct draft *draft)
{
	struct model *model = draft->model;
	int error = add_lanes(draft);

	model->has_partners =
		draft->sends.count || draft->receives.count || draft->collectives.count;
	if (!error)
		messages_link(draft);
	free(draft->sends.items);
	free(draft->receives.items);
	if (!error && !(error = task_advance(model->task, 1, 1))) {
		collectives_link(draft);
		cut_loose_ends(draft);
		index_edges(draft);
	}
	free(draft->collectives.items);
	free(draft->unnumbered.items);
	free(draft->edges);
	free(draft->launches);
	free(draft->works);
	map_free(&draft->scopes.map);
	return error;
}

int model_build(struct model *model, struct task *task, int64_t from_ns, int64_t to_ns,
		const int64_t *bounds, size_t step_count)
{
	SCOPED struct draft *draft = must_calloc(1, sizeof(*draft));
	struct capture capture;

	*model = (struct model){.task = task};
	ARRAY_PUSH(model->scopes, model->scope_count);

	int error = capture_read(&capture, &model->words, task, from_ns, to_ns);

	if (!error) {
		model->extent = extent_of(&capture, bounds, step_count);
		model->lacks_device_times = capture.untimed;
		draft->model = model;
		draft->capture = &capture;
		draft->to_ns = model->extent.to_ns - model->extent.from_ns;
		draft->clock_slack_ns = 2 * task->clock_error_ns;
		error = draft->to_ns ? draw(draft) : 0;
	}
	capture_free(&capture);
	if (error || !model->op_count)
		return error;
	order_points(model);
	cells_make(model);
	find_path(model);
	return task_advance(task, 1, 1);
}

void model_free(struct model *model)
{
	vocabulary_free(&model->words);
	free(model->ranks);
	free(model->lanes);
	free(model->ops);
	free(model->scopes);
	free(model->activities);
	free(model->cells);
	free(model->time);
	free(model->own);
	free(model->cell_of);
	free(model->first_source);
	free(model->sources);
	free(model->members);
	free(model->alike);
	free(model->order);
}
