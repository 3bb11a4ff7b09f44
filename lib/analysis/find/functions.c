#include "lib/analysis/find/functions.h"

#include <sys/param.h>

#include "lib/base/memory.h"

enum side {
	SIDE_SLOW,
	SIDE_USUAL,
	SIDE_COUNT
};

/* A stack, a function or a site in the two kinds of time. */
struct weight {
	double ns[SIDE_COUNT];
	const struct sample *sample; /* one that has it */
	size_t depth;		     /* of a function: how many callers it has there */
};

struct weighing {
	const struct model *model;
	const struct cause *cause;
	uint32_t activity;
	int64_t long_ns; /* for uneven work: from when a time is one of the long ones */
	double sampled[SIDE_COUNT];
	struct map stacks;
};

static enum side side_of_rank(const struct cause *cause, uint32_t rank)
{
	return !cause->rank_count || bsearch(&rank, cause->ranks, cause->rank_count, sizeof(rank),
					     compare_indexes)
		       ? SIDE_SLOW
		       : SIDE_USUAL;
}

/* SIDE_COUNT if the work before this point is neither. */
static enum side side_of(const struct weighing *weighing, uint32_t rank, uint32_t point)
{
	const struct model *model = weighing->model;
	const bool is_it = model->cells[model->cell_of[point]].activity == weighing->activity;

	if (weighing->cause->type == CAUSE_UNEVEN)
		return !is_it				       ? SIDE_COUNT
		       : model->own[point] > weighing->long_ns ? SIDE_SLOW
							       : SIDE_USUAL;
	if (side_of_rank(weighing->cause, rank) == SIDE_SLOW)
		return is_it ? SIDE_SLOW : SIDE_COUNT;
	/* Where few ranks make the same calls, the peers do the same work somewhere else. */
	return is_it || 2 * model->activities[weighing->activity].count <= model->rank_count
		       ? SIDE_USUAL
		       : SIDE_COUNT;
}

static void weigh_sample(struct weighing *weighing, const struct sample *sample, uint32_t rank)
{
	const struct model *model = weighing->model;
	const struct lane *lane = &model->lanes[model->ranks[rank].first_lane];
	const int64_t start = sample->start - model->extent.from_ns;
	const int64_t end = sample->end - model->extent.from_ns;
	const uint32_t key[] = {sample->stack->index, sample->site->index};
	uint32_t op = lane->first_op + 1, high = lane->end_op;

	if (weighing->cause->type != CAUSE_UNEVEN)
		weighing->sampled[side_of_rank(weighing->cause, rank)] +=
			(double)MAX(MIN(end, model->length_ns) - MAX(start, 0), 0);
	while (op < high) {
		const uint32_t middle = op + (high - op) / 2;

		if (model->time[START_OF(middle)] <= start)
			op = middle + 1;
		else
			high = middle;
	}
	for (; op < lane->end_op && model->time[END_OF(op - 1)] < end; op++) {
		const enum side side = side_of(weighing, rank, START_OF(op));
		const double ns = (double)(MIN(model->time[START_OF(op)], end) -
					   MAX(model->time[END_OF(op - 1)], start));

		if (side == SIDE_COUNT || ns <= 0)
			continue;

		struct weight *weight =
			map_get(&weighing->stacks, key, sizeof(key), sizeof(*weight));

		weight->ns[side] += ns;
		weight->sample = sample;
		/* Long and usual times are compared one for one. */
		if (weighing->cause->type == CAUSE_UNEVEN)
			weighing->sampled[side] += ns / (double)MAX(model->own[START_OF(op)], 1);
	}
}

static double excess_of(const struct weighing *weighing, const struct weight *weight)
{
	const double *sampled = weighing->sampled;

	return weight->ns[SIDE_SLOW] -
	       (sampled[SIDE_USUAL] > 0
			? weight->ns[SIDE_USUAL] * sampled[SIDE_SLOW] / sampled[SIDE_USUAL]
			: 0);
}

/* Adds a stack to each of its functions, down to the program's innermost. */
static void add_functions(struct map *functions, const struct weight *stack)
{
	const struct name *own = stack->sample->function;
	const char *frame = stack->sample->stack->text;

	for (size_t depth = 1; *frame; depth++) {
		const size_t length = strcspn(frame, ";");
		struct weight *weight = map_get(functions, frame, length, sizeof(*weight));

		/* A function that calls itself counts once. */
		if (weight->sample != stack->sample) {
			weight->ns[SIDE_SLOW] += stack->ns[SIDE_SLOW];
			weight->ns[SIDE_USUAL] += stack->ns[SIDE_USUAL];
			weight->sample = stack->sample;
			weight->depth = MAX(weight->depth, depth);
		}
		if (length == own->length && !memcmp(frame, own->text, length))
			return;
		frame += length + (frame[length] == ';');
	}
}

/*
 * Of the functions that hold most of the difference, the one that is least else; and of those that
 * are about equal in that, the innermost. So it is neither `main` nor a helper that all work calls.
 */
static const struct weight *choose(const struct weighing *weighing, const struct map *functions)
{
	const struct weight *chosen = NULL;
	double most = 0, purest = 0;

	for (size_t i = 0; i < functions->count; i++)
		most = MAX(most, excess_of(weighing, functions->values[i]));
	for (int pass = 0; pass < 2 && most > 0; pass++)
		for (size_t i = 0; i < functions->count; i++) {
			const struct weight *weight = functions->values[i];
			const double excess = excess_of(weighing, weight);

			if (excess < 0.55 * most)
				continue;

			const double purity = excess / weight->ns[SIDE_SLOW];

			purest = MAX(purest, purity);
			if (pass && purity >= 0.8 * purest &&
			    (!chosen || weight->depth > chosen->depth))
				chosen = weight;
		}
	return chosen;
}

static const struct name *site_within(const struct weighing *weighing, const char *function)
{
	const struct name *site = NULL;
	double most = 0;

	for (size_t i = 0; i < weighing->stacks.count; i++) {
		const struct weight *stack = weighing->stacks.values[i];

		if (excess_of(weighing, stack) > most && stack->sample->site->length &&
		    !strcmp(stack->sample->function->text, function)) {
			most = excess_of(weighing, stack);
			site = stack->sample->site;
		}
	}
	return site;
}

static bool loaders_were_sampled(const struct model *model)
{
	for (size_t i = 0; i < model->words.sample_count; i++)
		if (model->words.samples[i].is_loaders)
			return true;
	return false;
}

/* A sample stands for a whole tick, so it may be of any shorter stretch that the tick overlaps. */
static bool is_below_a_tick(const struct model *model, const struct cell *cell)
{
	int64_t tick_ns = INT64_MAX;

	for (size_t i = 0; i < model->words.sample_count; i++)
		tick_ns = MIN(tick_ns, model->words.samples[i].end - model->words.samples[i].start);
	return cell_quantile(model, cell, 0.95) < tick_ns / 2;
}

/* Without samples, a training phase still knows the function that began it. */
static struct function function_of_phase(const struct model *model, const struct activity *activity)
{
	const struct place *phase =
		activity->before == NONE ? NULL : &model->words.places[activity->before];

	if (!phase || phase->api != API_TORCH || !phase->function->length ||
	    (activity->kind != KIND_GC && activity->kind != KIND_CHECKPOINT))
		return (struct function){0};
	return (struct function){must_strdup(phase->function->text), phase->site};
}

/* The function that asks for the data says less than the range, which has the very line. */
static bool only_asks_for_data(const struct model *model, const struct activity *activity,
			       const char *function)
{
	return activity->kind == KIND_INPUT && activity->scope &&
	       model->words.places[model->scopes[activity->scope].place].api == API_TORCH &&
	       !strcmp(model->words.places[model->scopes[activity->scope].place].function->text,
		       function);
}

struct function function_of(const struct model *model, const struct cause *cause)
{
	const struct cell *cell = &model->cells[cause->cell];
	struct weighing weighing = {model, cause, .activity = cell->activity};
	struct function function = {0};
	struct map functions = {0};

	if (activity_of(model, cell)->phase != PHASE_BETWEEN)
		return function;
	/* Other causes have peers, whose samples cancel out what the neighbours add. */
	if (cause->type == CAUSE_EVERYWHERE && is_below_a_tick(model, cell))
		return function_of_phase(model, activity_of(model, cell));
	weighing.long_ns = (cell_quantile(model, cell, 0.4) + cell_quantile(model, cell, 0.95)) / 2;

	/* A rank that waits for its data does so in the same place, whatever holds the data up. */
	const bool has_loaders = cause->kind == KIND_INPUT && loaders_were_sampled(model);

	for (size_t i = 0; i < model->words.sample_count; i++) {
		const struct sample *sample = &model->words.samples[i];
		const uint32_t rank = rank_index(model, sample->rank);

		if (rank != NONE && sample->is_loaders == has_loaders &&
		    (has_loaders || (model->ranks[rank].tid == sample->tid &&
				     model->ranks[rank].process_key == sample->process_key)))
			weigh_sample(&weighing, sample, rank);
	}
	for (size_t i = 0; i < weighing.stacks.count; i++)
		add_functions(&functions, weighing.stacks.values[i]);

	const struct weight *chosen = choose(&weighing, &functions);

	if (chosen && !only_asks_for_data(model, activity_of(model, cell), map_key(chosen))) {
		function.name = must_strdup(map_key(chosen));
		function.site = site_within(&weighing, function.name);
	}
	map_free(&functions);
	map_free(&weighing.stacks);
	return chosen ? function : function_of_phase(model, activity_of(model, cell));
}
