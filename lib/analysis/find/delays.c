#include "lib/analysis/find/delays.h"

#include <sys/param.h>

#include "lib/base/memory.h"

/* How many points back to look for the last time that two ranks were in step. */
#define LOOK_BACK 128
#define MOST_LANES 16
#define MOST_DELAYS 64

struct tracing {
	const struct model *model;
	struct delays delays;
	uint32_t *first;    /* by lane: into the delays */
	uint32_t *delay_of; /* by operation: 1 + its index, or 0 */
};

/* The point of another rank's that this one waited for, or NONE. */
static uint32_t awaited_by(const struct model *model, uint32_t point)
{
	uint32_t source = binding_of(model, point);

	if (source == point - 1)
		return NONE;
	if (is_meeting(model, source))
		source = model->ops[OP_OF(source)].last_entry;
	return is_meeting(model, source) ||
			       lane_of(model, source)->rank == lane_of(model, point)->rank
		       ? NONE
		       : source;
}

static bool involves(const struct model *model, uint32_t source, const struct rank *rank)
{
	const uint32_t least = START_OF(model->lanes[rank->first_lane].first_op);
	const uint32_t most = END_OF(model->lanes[rank->end_lane - 1].end_op - 1);

	if (!is_meeting(model, source))
		return source >= least && source <= most;

	uint32_t low = model->first_source[source], high = model->first_source[source + 1];
	const uint32_t end = high;

	while (low < high) {
		const uint32_t middle = low + (high - low) / 2;

		if (model->sources[middle] < least)
			low = middle + 1;
		else
			high = middle;
	}
	return low < end && model->sources[low] <= most;
}

/* When the waiter last depended on the awaited rank. Adds how long it has waited since. */
static int64_t last_in_step(const struct tracing *tracing, const struct delay *delay,
			    int64_t *waited_ns)
{
	const struct model *model = tracing->model;
	const uint32_t first = lane_of(model, delay->point)->first_op;
	uint32_t op = OP_OF(delay->point) - 1;

	for (; op > first && OP_OF(delay->point) - op < LOOK_BACK; op--) {
		for (uint32_t i = model->first_source[END_OF(op)];
		     i < model->first_source[END_OF(op) + 1]; i++)
			if (involves(model, model->sources[i], &model->ranks[delay->awaited]))
				return model->time[END_OF(op)] - model->own[END_OF(op)];
		if (tracing->delay_of[op]) {
			const struct delay *other =
				&tracing->delays.items[tracing->delay_of[op] - 1];

			*waited_ns += other->to_ns - other->from_ns;
		}
	}
	return model->time[END_OF(op)];
}

/* Adds up a lane's waiting between two times, and notes the longest. */
static int64_t waiting_in(const struct tracing *tracing, uint32_t lane, int64_t from_ns,
			  int64_t to_ns, int64_t *longest_ns, const struct delay **longest)
{
	const struct delay *items = tracing->delays.items;
	uint32_t low = tracing->first[lane], high = tracing->first[lane + 1];
	int64_t sum_ns = 0;

	while (low < high) {
		const uint32_t middle = low + (high - low) / 2;

		if (items[middle].to_ns <= to_ns)
			low = middle + 1;
		else
			high = middle;
	}
	for (uint32_t i = low;
	     i-- > tracing->first[lane] && items[i].to_ns > from_ns && low - i <= MOST_DELAYS;) {
		const int64_t ns = items[i].to_ns - MAX(items[i].from_ns, from_ns);

		sum_ns += ns;
		if (ns > *longest_ns) {
			*longest_ns = ns;
			*longest = &items[i];
		}
	}
	return sum_ns;
}

/*
 * Since they were last in step both ranks have spent the same time, on work or waiting. So the
 * awaited one has worked longer by as much as it has waited less, and the rest it passed on.
 */
static void trace_back(const struct tracing *tracing, struct delay *delay)
{
	const struct rank *awaited = &tracing->model->ranks[delay->awaited];
	int64_t own_ns = delay->to_ns - delay->from_ns, theirs_ns = 0, longest_ns = 0;
	const int64_t since_ns = last_in_step(tracing, delay, &own_ns);
	const struct delay *longest = NULL;

	for (uint32_t lane = awaited->first_lane;
	     lane < MIN(awaited->end_lane, awaited->first_lane + MOST_LANES); lane++)
		theirs_ns +=
			waiting_in(tracing, lane, since_ns, delay->to_ns, &longest_ns, &longest);
	if (!longest || chief_cause(longest) == lane_of(tracing->model, delay->point)->rank)
		return;
	delay->origin = chief_cause(longest);
	delay->passed_on = (float)theirs_ns / (float)MAX(own_ns, theirs_ns);
}

struct delays delays_of(const struct model *model, int64_t since_ns)
{
	SCOPED uint32_t *first = must_calloc(model->lane_count + 1, sizeof(*first));
	SCOPED uint32_t *delay_of = must_calloc(model->op_count + 1, sizeof(*delay_of));
	struct tracing tracing = {model, .first = first, .delay_of = delay_of};
	struct delays *delays = &tracing.delays;

	for (size_t i = 0; i < model->lane_count; i++) {
		for (uint32_t op = model->lanes[i].first_op + 1; op < model->lanes[i].end_op;
		     op++) {
			const uint32_t source = model->time[END_OF(op)] < since_ns
							? NONE
							: awaited_by(model, END_OF(op));

			if (source == NONE)
				continue;

			const uint32_t rank = lane_of(model, source)->rank;

			*ARRAY_PUSH(delays->items, delays->count) =
				(struct delay){model->time[START_OF(op)],
					       model->time[source],
					       END_OF(op),
					       rank,
					       rank,
					       0};
			delay_of[op] = (uint32_t)delays->count;
		}
		first[i + 1] = (uint32_t)delays->count;
	}
	for (size_t i = 0; delays->items && i < model->order_count; i++) {
		const uint32_t point = model->order[i];

		if (point == END_OF(OP_OF(point)) && delay_of[OP_OF(point)])
			trace_back(&tracing, &delays->items[delay_of[OP_OF(point)] - 1]);
	}
	return *delays;
}
