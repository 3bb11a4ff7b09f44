/* The POP model's efficiencies, with those of its extension to devices. */
#include <math.h>
#include <sys/param.h>

#include "lib/analysis/model/replay.h"
#include "lib/analysis/state.h"

enum use {
	USE_KERNEL,
	USE_COPY,
	USE_DEVICE_TRANSFER,
	USE_HOST_TRANSFER,
	USE_COUNT
};
#define BIT(use) (1U << (use))

struct interval {
	int64_t start, end;
	enum use use;
};

/* USE_COUNT if it is of none. */
static enum use use_of(const struct model *model, const struct lane *lane, uint32_t op)
{
	const enum event_type type = place_of_op(model, op)->type;

	if (!(model->ops[op].flags & OP_TRANSFERS))
		return type == EVENT_KERNEL ? USE_KERNEL
		       : type == EVENT_COPY ? USE_COPY
					    : USE_COUNT;
	if (lane->kind == LANE_THREAD)
		return USE_COUNT;
	return lane->kind == LANE_QUEUE ? USE_DEVICE_TRANSFER : USE_HOST_TRANSFER;
}

static int by_start(const void *left, const void *right)
{
	return ORDER(((const struct interval *)left)->start,
		     ((const struct interval *)right)->start);
}

/* How long a rank was in each combination of uses. */
struct usage {
	int64_t ns[1 << USE_COUNT];
	int64_t end_ns;
};

static void pass_time(struct usage *usage, const int64_t *until, int64_t now, int64_t to)
{
	while (now < to) {
		int64_t next = to;
		unsigned uses = 0;

		for (enum use use = 0; use < USE_COUNT; use++)
			if (until[use] > now) {
				uses |= BIT(use);
				next = MIN(next, until[use]);
			}
		usage->ns[uses] += next - now;
		now = next;
	}
}

static struct usage usage_of(const struct model *model, const struct rank *rank)
{
	const struct lane *first = &model->lanes[rank->first_lane],
			  *end = &model->lanes[rank->end_lane];
	SCOPED struct interval *intervals =
		must_realloc(NULL, end[-1].end_op - first->first_op, sizeof(*intervals));
	struct usage usage = {0};
	int64_t until[USE_COUNT] = {0}, now = 0;
	size_t count = 0;

	for (const struct lane *lane = first; lane < end; lane++) {
		for (uint32_t op = lane->first_op + 1; op < lane->end_op; op++) {
			intervals[count] =
				(struct interval){model->time[START_OF(op)],
						  model->time[END_OF(op)], use_of(model, lane, op)};
			count += intervals[count].use != USE_COUNT;
		}
		if (lane->kind != LANE_THREAD)
			usage.end_ns = MAX(usage.end_ns, model->time[END_OF(lane->end_op - 1)]);
	}
	if (end - first > 1)
		ARRAY_SORT(intervals, count, by_start);
	for (const struct interval *at = intervals; at < intervals + count; at++) {
		pass_time(&usage, until, now, at->start);
		now = at->start;
		until[at->use] = MAX(until[at->use], at->end);
	}
	pass_time(&usage, until, now, usage.end_ns);
	return usage;
}

/* The time with one of `any`, and none of `none`. */
static double time_in(const struct usage *usage, unsigned any, unsigned none)
{
	int64_t ns = 0;

	for (unsigned uses = 0; uses < 1 << USE_COUNT; uses++)
		ns += uses & any && !(uses & none) ? usage->ns[uses] : 0;
	return (double)ns;
}

struct tally {
	double sum, most, count;
};

static void tally_add(struct tally *tally, double ns)
{
	*tally = (struct tally){tally->sum + ns, fmax(tally->most, ns), tally->count + 1};
}

static double ratio(double part, double whole)
{
	return whole > 0 ? fmin(part / whole, 1) : 1;
}

static int64_t ideal_length(struct analysis *analysis)
{
	const struct model *model = &analysis->model;
	int64_t *own = room_for_replay(analysis);

	replay_reset(model, own);
	replay_ideal_network(model, own);
	return replay(model, own, 0);
}

int analysis_efficiency(struct analysis *analysis, struct efficiency *efficiency)
{
	const struct model *model = &analysis->model;
	const double length = (double)model->length_ns;
	const unsigned on_device = BIT(USE_KERNEL) | BIT(USE_COPY) | BIT(USE_DEVICE_TRANSFER);
	const unsigned moving = BIT(USE_COPY) | BIT(USE_DEVICE_TRANSFER) | BIT(USE_HOST_TRANSFER);
	struct tally useful = {0}, kernels = {0}, busy = {0};
	double moved = 0, exposed = 0;

	*efficiency = (struct efficiency){NAN, NAN, NAN, NAN, NAN, NAN, NAN, NAN, NAN, NAN};
	if (is_blank(model))
		return 0;
	for (size_t i = 0; i < model->rank_count; i++) {
		const struct usage usage = usage_of(model, &model->ranks[i]);

		tally_add(&useful, (double)usage.end_ns -
					   time_in(&usage, BIT(USE_HOST_TRANSFER), 0) -
					   time_in(&usage, BIT(USE_DEVICE_TRANSFER),
						   BIT(USE_KERNEL) | BIT(USE_HOST_TRANSFER)));
		if (time_in(&usage, on_device, 0) <= 0)
			continue;
		tally_add(&kernels, time_in(&usage, BIT(USE_KERNEL), 0));
		tally_add(&busy, time_in(&usage, on_device, 0));
		moved += time_in(&usage, moving, 0);
		exposed += time_in(&usage, moving, BIT(USE_KERNEL));
	}
	efficiency->load_balance = ratio(useful.sum / useful.count, useful.most);
	efficiency->communication = ratio(useful.most, length);
	efficiency->parallel = efficiency->load_balance * efficiency->communication;
	efficiency->transfer =
		fmax(ratio((double)ideal_length(analysis), length), efficiency->communication);
	efficiency->serialization = ratio(efficiency->communication, efficiency->transfer);
	if (kernels.count > 0) {
		efficiency->device_load_balance = ratio(kernels.sum / kernels.count, kernels.most);
		efficiency->device_communication = ratio(kernels.most, busy.most);
		efficiency->device_orchestration = ratio(busy.most, length);
		efficiency->device_parallel = ratio(kernels.sum / kernels.count, length);
		efficiency->overlap = moved > 0 ? 1 - exposed / moved : 1;
	}
	return task_advance(model->task, 1, 1);
}

int analysis_render_efficiency(struct analysis *analysis, struct buffer *out)
{
	struct efficiency found;
	const int error = analysis_efficiency(analysis, &found);

#define PUT(key) (isnan(found.key) ? (void)0 : buffer_printf(out, #key " %.4f\n", found.key))
	PUT(parallel);
	PUT(load_balance);
	PUT(communication);
	PUT(serialization);
	PUT(transfer);
	PUT(device_parallel);
	PUT(device_load_balance);
	PUT(device_communication);
	PUT(device_orchestration);
	PUT(overlap);
#undef PUT
	return error;
}
