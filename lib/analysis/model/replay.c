#include "lib/analysis/model/replay.h"

#include <sys/param.h>

void replay_reset(const struct model *model, int64_t *own)
{
	if (model->op_count)
		memcpy(own, model->own, 2 * model->op_count * sizeof(*own));
}

void replay_ideal_network(const struct model *model, int64_t *own)
{
	for (uint32_t op = 0; op < model->op_count; op++)
		if (model->ops[op].flags & OP_TRANSFERS)
			own[END_OF(op)] = 0;
}

/* A collective of n members takes log2 n hops, as a tree or by recursive doubling. */
static int64_t hops_between(const struct model *model, uint32_t source, uint32_t point)
{
	if (is_meeting(model, point) || source == point - 1)
		return 0;
	if (!is_meeting(model, source))
		return lane_of(model, source)->rank != lane_of(model, point)->rank;

	const uint32_t members = model->first_source[source + 1] - model->first_source[source];

	return members > 1 ? 32 - __builtin_clz(members - 1) : 0;
}

int64_t replay(const struct model *model, int64_t *own, int64_t latency_ns)
{
	const uint32_t *first = model->first_source, *sources = model->sources;
	int64_t *time = own, length_ns = 0;

	for (size_t i = 0; i < model->order_count; i++) {
		const uint32_t point = model->order[i];
		int64_t ready_ns = time[point - 1];

		for (uint32_t at = first[point]; at < first[point + 1]; at++) {
			int64_t come_ns = time[sources[at]];

			if (latency_ns)
				come_ns += latency_ns * hops_between(model, sources[at], point);
			ready_ns = MAX(ready_ns, come_ns);
		}
		time[point] = MIN(ready_ns + own[point], EVENT_TIME_LIMIT);
	}
	for (const struct lane *lane = model->lanes; lane < model->lanes + model->lane_count;
	     lane++)
		if (lane->kind != LANE_THREAD)
			length_ns = MAX(length_ns, time[END_OF(lane->end_op - 1)]);
	return length_ns;
}
