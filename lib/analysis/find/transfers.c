#include "lib/analysis/find/transfers.h"

#include <sys/param.h>

#include "lib/abi/clock.h"
#include "lib/base/memory.h"

/* No launch or transfer that is shorter than this counts as noise. */
#define BRIEF_NS (20 * NS_PER_US)
/* Memory takes no longer than this, and a few ns a byte, to carry a message within a node. */
#define WITHIN_NODE_NS (50 * NS_PER_US)
/* From this size, 1 MiB, no cache holds a message, and some ns a byte are no noise. */
#define BULK_SIZE 21
#define SLOW_LINK_NS (100 * NS_PER_US)
#define SLOW_LINK_FACTOR 4
#define LEAST_MESSAGES 4

static bool stays_in_memory(const struct model *model, const struct cell *cell)
{
	return !(cell->flags & OP_CROSSES_NODES) && !model->has_delays &&
	       lane_of(model, model->members[cell->first])->kind != LANE_QUEUE;
}

int64_t steady_limit(const struct model *model, const struct cell *cell)
{
	const struct activity *activity = activity_of(model, cell);
	const int64_t bytes = INT64_C(1) << MIN(activity->size, 40); /* up to twice too many */

	if (activity->is_blind)
		return 0;
	if (activity->kind == KIND_LAUNCH)
		return BRIEF_NS + 2 * cell_quantile(model, cell, 0.25);
	if (activity->kind != KIND_TRANSFER)
		return INT64_MAX;

	const int64_t moving_ns = activity->size >= BULK_SIZE ? 2 * bytes : bytes / 4;
	const int64_t usual_ns = MAX(4 * cell_quantile(model, cell, 0.25), BRIEF_NS + moving_ns);

	return stays_in_memory(model, cell) ? MIN(usual_ns, WITHIN_NODE_NS + 4 * bytes) : usual_ns;
}

static bool is_link(const struct model *model, const struct cell *cell)
{
	return cell->partner != NONE && cell->partner != cell->rank &&
	       !activity_of(model, cell)->is_blind;
}

/* By cell, what its quicker messages take; or -1 where that says nothing. */
static int64_t *time_links(const struct model *model)
{
	int64_t *times = must_calloc(model->cell_count + 1, sizeof(*times));

	FOR_EACH_CELL(model)
		times[cell - model->cells] = is_link(model, cell) && cell->count >= LEAST_MESSAGES
						     ? cell_quantile(model, cell, 0.25)
						     : -1;
	return times;
}

static int64_t *find_usual(const struct model *model, const int64_t *times)
{
	int64_t *usual = must_calloc(model->activity_count + 1, sizeof(*usual));
	SCOPED int64_t *known = must_calloc(model->cell_count + 1, sizeof(*known));

	for (size_t i = 0; i < model->activity_count; i++) {
		const uint32_t *alike = &model->alike[model->activities[i].first];
		size_t count = 0;

		for (size_t j = 0; j < model->activities[i].count; j++)
			if (times[alike[j]] >= 0)
				known[count++] = times[alike[j]];
		usual[i] = quantile_of(known, count, 0.25);
	}
	return usual;
}

static int64_t excess_of(const struct model *model, const struct slow_links *links,
			 const int64_t *times, const struct cell *cell)
{
	const int64_t ns = times[cell - model->cells], usual_ns = links->usual_ns[cell->activity];
	const bool is_slow =
		ns > SLOW_LINK_FACTOR * usual_ns + SLOW_LINK_NS + model->task->clock_error_ns;

	return is_slow && !stays_in_memory(model, cell) ? (ns - usual_ns) * cell->count : 0;
}

/* Finds the worst of the rank's links, and whether there is more to it than one link. */
static void judge_rank(const struct model *model, struct slow_links *links, const int64_t *times)
{
	uint32_t other = NONE;
	bool has_several = false, holds_sender = false, has_quick_link = false;

	FOR_EACH_CELL(model) {
		const int64_t excess_ns = excess_of(model, links, times, cell);
		const uint32_t far = cell->rank == links->rank ? cell->partner : cell->rank;
		const bool is_own_send = cell->rank == links->rank && !(cell->flags & OP_RECEIVES);

		if (times[cell - model->cells] < 0 ||
		    (cell->rank != links->rank && cell->partner != links->rank))
			continue;
		holds_sender |= is_own_send && excess_ns;
		has_quick_link |= is_own_send && !excess_ns;
		if (!excess_ns)
			continue;
		has_several |= other != NONE && other != far;
		other = far;
		if (excess_ns > links->excess_ns) {
			links->excess_ns = excess_ns;
			links->cell = (uint32_t)(cell - model->cells);
		}
	}
	links->is_the_rank = has_several || (holds_sender && !has_quick_link);
}

/* The one rank whose messages a rule holds back, or NONE. */
static uint32_t find_delayed(const struct model *model)
{
	uint32_t found = NONE;

	for (uint32_t rank = 0; rank < model->rank_count; rank++) {
		if (model->ranks[rank].delay_ns && found != NONE)
			return NONE;
		found = model->ranks[rank].delay_ns ? rank : found;
	}
	return found;
}

/* In an exchange a delay shows on both sides alike, but a rule's events say whose it is. */
static void blame_delayed(const struct model *model, struct slow_links *links)
{
	const struct cell *worst = NULL;

	FOR_EACH_CELL(model)
		if (is_link(model, cell) && sender_of(cell) == links->rank &&
		    (!worst || cell->total_ns > worst->total_ns))
			worst = cell;
	if (!worst) {
		links->rank = NONE;
		return;
	}
	links->cell = (uint32_t)(worst - model->cells);
	links->excess_ns = MIN(model->ranks[links->rank].delay_ns, worst->total_ns / worst->count) *
			   worst->count;
	links->is_the_rank |= model->rank_count == 2;
}

struct slow_links slow_links_of(const struct model *model)
{
	SCOPED int64_t *times = time_links(model);
	SCOPED int64_t *scores = must_calloc(model->rank_count + 1, sizeof(*scores));
	struct slow_links links = {NONE, .usual_ns = find_usual(model, times)};
	const uint32_t delayed = find_delayed(model);
	int64_t best = 0;

	FOR_EACH_CELL(model) {
		const int64_t excess_ns = excess_of(model, &links, times, cell);

		/* Of a single link's two ends, the sender is named. */
		if (excess_ns) {
			scores[sender_of(cell)] += excess_ns + excess_ns / 8;
			scores[receiver_of(cell)] += excess_ns;
		}
	}
	for (uint32_t rank = 0; rank < model->rank_count; rank++)
		if (scores[rank] > best) {
			best = scores[rank];
			links.rank = rank;
		}
	links.rank = delayed == NONE ? links.rank : delayed;
	if (links.rank != NONE)
		judge_rank(model, &links, times);
	if (delayed != NONE)
		blame_delayed(model, &links);
	return links;
}

void mend_links(const struct model *model, const struct slow_links *links, int64_t *own)
{
	const uint32_t rank = links->rank;

	FOR_EACH_CELL(model) {
		const int64_t usual_ns = 2 * links->usual_ns[cell->activity];

		if (is_link(model, cell) && (cell->rank == rank || cell->partner == rank))
			FOR_EACH_MEMBER(model, cell)
				own[*member] = clamp(own[*member] - model->ranks[rank].delay_ns, 0,
						     usual_ns);
	}
}
