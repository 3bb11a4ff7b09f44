/* Waiting, added up by the rank with which it began, and by step. */
#include <sys/param.h>

#include "lib/analysis/find/peers.h"
#include "lib/analysis/state.h"

static int64_t length_of(const struct delay *delay)
{
	return delay->to_ns - delay->from_ns;
}

static int64_t passed_on_ns(const struct delay *delay)
{
	return (int64_t)((double)delay->passed_on * (double)length_of(delay));
}

/* A collective counts once, for whoever caused its longest wait. Without any, each wait does. */
static void count_times_last(const struct model *model, const struct delays *delays,
			     struct rank_blame *blame)
{
	SCOPED uint32_t *longest =
		must_calloc(model->op_count + 1, sizeof(*longest)); /* 1 + index */

	for (uint32_t i = 0; i < delays->count; i++) {
		const uint32_t source = binding_of(model, delays->items[i].point);
		uint32_t *known = &longest[OP_OF(source)];

		if (!*known || length_of(&delays->items[i]) > length_of(&delays->items[*known - 1]))
			*known = i + 1;
	}

	size_t meetings = 0, sources = 0;

	for (uint32_t op = 0; op < model->op_count; op++) {
		sources += longest[op] != 0;
		meetings += longest[op] && is_meeting(model, END_OF(op));
	}
	/* A barrier or two around a loop of messages do not make it a loop of collectives. */
	const bool has_meetings = meetings > 2 || sources <= 2 * meetings;

	for (uint32_t op = 0; op < model->op_count; op++)
		if (longest[op] && (!has_meetings || is_meeting(model, END_OF(op))))
			blame[chief_cause(&delays->items[longest[op] - 1])].times_last++;
}

/* The kernel that a cell's time is spent in, or in launching; or NULL. */
static const struct name *kernel_of(const struct model *model, const struct cell *cell,
				    const uint32_t *launched)
{
	const struct activity *activity = activity_of(model, cell);
	const uint32_t place =
		launched[cell - model->cells] ? launched[cell - model->cells] - 1 : activity->place;

	return (activity->kind == KIND_KERNEL || activity->kind == KIND_LAUNCH) &&
			       model->words.places[place].type == EVENT_KERNEL
		       ? model->words.places[place].name
		       : NULL;
}

/* By cell: 1 + the place of a kernel that is launched at its end, or 0. */
static uint32_t *find_launched(const struct model *model)
{
	uint32_t *launched = must_calloc(model->cell_count + 1, sizeof(*launched));

	FOR_EACH_CELL(model) {
		const uint32_t point = model->members[cell->first];

		if (activity_of(model, cell)->phase != PHASE_QUEUED ||
		    model->first_source[point] == model->first_source[point + 1])
			continue;

		const uint32_t call = OP_OF(model->sources[model->first_source[point]]);

		if (model->cell_of[START_OF(call)] != NONE &&
		    lane_of(model, START_OF(call))->kind != LANE_QUEUE)
			launched[model->cell_of[START_OF(call)]] =
				launched[model->cell_of[END_OF(call)]] =
					activity_of(model, cell)->place + 1;
	}
	return launched;
}

/* A rank's kernel is named if it is a fair part of how the rank differs from its peers. */
static void name_kernels(const struct model *model, struct rank_blame *blame)
{
	SCOPED struct standing *standings = peers_compare(model);
	SCOPED uint32_t *launched = find_launched(model);
	SCOPED int64_t *all_ns = must_calloc(2 * model->rank_count, sizeof(*all_ns));
	int64_t *most_ns = all_ns + model->rank_count;

	FOR_EACH_CELL(model) {
		const int64_t ns = MIN(standings[cell - model->cells].excess_ns, cell->on_path_ns);
		const struct name *kernel = kernel_of(model, cell, launched);

		all_ns[cell->rank] += ns;
		if (kernel && ns > most_ns[cell->rank]) {
			most_ns[cell->rank] = ns;
			blame[cell->rank].kernel = kernel->text;
		}
	}
	for (size_t rank = 0; rank < model->rank_count; rank++)
		if (most_ns[rank] < all_ns[rank] / 4 || !blame[rank].wait_caused_ns)
			blame[rank].kernel = NULL;
}

/*
 * Where one rank holds the critical path, those who waited for a lesser straggler would else have
 * waited for that one. So it takes up to half of their blame, as far as they waited for it too.
 */
static void charge_pacemaker(const struct model *model, const struct delays *delays,
			     struct rank_blame *blame)
{
	SCOPED int64_t *on_path_ns = must_calloc(2 * model->rank_count, sizeof(*on_path_ns));
	int64_t *slack_ns = on_path_ns + model->rank_count;
	uint32_t pacemaker = NONE;

	FOR_EACH_CELL(model)
		if (activity_of(model, cell)->kind != KIND_TRANSFER &&
		    (on_path_ns[cell->rank] += cell->on_path_ns) > model->length_ns / 2)
			pacemaker = cell->rank;
	if (pacemaker == NONE)
		return;
	for (const struct delay *at = delays->items; at < delays->items + delays->count; at++)
		if (chief_cause(at) == pacemaker)
			slack_ns[lane_of(model, at->point)->rank] += length_of(at);
	for (uint32_t rank = 0; rank < model->rank_count; rank++) {
		const int64_t moved_ns = MIN(blame[rank].wait_caused_ns / 2, slack_ns[rank]);

		blame[rank].wait_caused_ns -= moved_ns;
		blame[pacemaker].wait_caused_ns += moved_ns;
	}
}

size_t analysis_blame(struct analysis *analysis, const struct rank_blame **blame)
{
	const struct model *model = &analysis->model;
	const struct delays *delays = delays_in(analysis);

	if (!analysis->blame && !is_blank(model)) {
		struct rank_blame *rows = must_calloc(model->rank_count, sizeof(*rows));

		for (size_t rank = 0; rank < model->rank_count; rank++)
			rows[rank].rank = model->ranks[rank].number;
		for (const struct delay *delay = delays->items;
		     delay < delays->items + delays->count; delay++) {
			rows[delay->origin].wait_caused_ns += passed_on_ns(delay);
			rows[delay->awaited].wait_caused_ns +=
				length_of(delay) - passed_on_ns(delay);
		}
		charge_pacemaker(model, delays, rows);
		count_times_last(model, delays, rows);
		name_kernels(model, rows);
		analysis->blame = rows;
	}
	*blame = analysis->blame;
	return analysis->blame ? model->rank_count : 0;
}

/* The first step that ends after this time. */
static size_t step_at(const struct step_bounds *steps, int64_t ns)
{
	size_t low = 0, high = steps->count;

	while (low < high) {
		const size_t middle = low + (high - low) / 2;

		if (steps->bounds[middle + 1] <= ns)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

struct charges {
	struct numbering keys; /* a step and a rank */
	int64_t *sums;
	size_t count;
	int64_t *most_ns; /* by step */
};

static void charge(struct analysis *analysis, struct charges *charges, size_t step, uint32_t rank,
		   int64_t ns)
{
	const uint32_t number = number_of(&charges->keys, step, rank);

	if (number == charges->count)
		ARRAY_PUSH(charges->sums, charges->count);
	charges->sums[number] += ns;
	analysis->waiting[step].wait_ns += ns;
	if (charges->sums[number] > charges->most_ns[step]) {
		charges->most_ns[step] = charges->sums[number];
		analysis->waiting[step].slowest = analysis->model.ranks[rank].number;
	}
}

static void charge_steps(struct analysis *analysis)
{
	const struct step_bounds *steps = &analysis->steps;
	const struct delays *delays = delays_in(analysis);
	const int64_t shift_ns = analysis->model.extent.from_ns;
	SCOPED struct charges *charges = must_calloc(1, sizeof(*charges));
	SCOPED int64_t *most_ns = must_calloc(steps->count + 1, sizeof(*most_ns));

	charges->most_ns = most_ns;
	for (const struct delay *delay = delays->items; delay < delays->items + delays->count;
	     delay++) {
		const int64_t from_ns = delay->from_ns + shift_ns, to_ns = delay->to_ns + shift_ns;

		for (size_t step = step_at(steps, from_ns);
		     step < steps->count && steps->bounds[step] < to_ns; step++) {
			const int64_t ns = MIN(to_ns, steps->bounds[step + 1]) -
					   MAX(from_ns, steps->bounds[step]);
			const int64_t passed_ns = (int64_t)((double)delay->passed_on * (double)ns);

			if (passed_ns)
				charge(analysis, charges, step, delay->origin, passed_ns);
			charge(analysis, charges, step, delay->awaited, ns - passed_ns);
		}
	}
	map_free(&charges->keys.map);
	free(charges->sums);
}

const struct step_waiting *analysis_step_waiting(struct analysis *analysis)
{
	const struct step_bounds *steps = &analysis->steps;
	const struct covered covered = analysis_covered(analysis);

	if (analysis->waiting)
		return analysis->waiting;
	analysis->waiting = must_calloc(steps->count + 1, sizeof(*analysis->waiting));
	for (size_t i = 0; i < steps->count; i++) {
		const int64_t margin_ns = (steps->bounds[i + 1] - steps->bounds[i]) / 4;

		analysis->waiting[i] = (struct step_waiting){
			!is_blank(&analysis->model) &&
				steps->bounds[i] + margin_ns >= covered.from_ns &&
				steps->bounds[i + 1] - margin_ns <= covered.to_ns,
			0, -1};
	}
	charge_steps(analysis);
	for (size_t i = 0; i < steps->count && analysis->model.rank_count; i++)
		analysis->waiting[i].wait_ns /= (int64_t)analysis->model.rank_count;
	return analysis->waiting;
}
