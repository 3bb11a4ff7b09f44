/* Open ranges live in the page, so that the daemon can close those of a process that dies. */
#include "agent/markers/range.h"

#include "agent/core/core.h"

static bool belongs_to(const struct open_range *range, enum api api, uint16_t domain)
{
	return range->api == api && range->domain == domain;
}

void agent_range_push(struct agent_thread *thread, enum api api, uint16_t domain, bool recorded,
		      uint32_t name)
{
	struct shared_thread *shared = thread->shared;
	const uint32_t depth = shared->range_depth;

	if (depth >= LIMIT_RANGE_DEPTH || thread->has_no_slot) {
		thread->excess_ranges++;
		if (recorded)
			agent_count_lost(1);
		return;
	}
	shared->ranges[depth] =
		(struct open_range){recorded ? agent_ticks() : 0, name, (uint16_t)api, domain};
	/* Release: the daemon reads no entry before it is whole. */
	__atomic_store_n(&shared->range_depth, depth + 1, __ATOMIC_RELEASE);
}

static void close_range_at(struct agent_thread *thread, uint32_t at, unsigned flags)
{
	struct shared_thread *shared = thread->shared;
	const struct open_range range = shared->ranges[at];
	const uint64_t end = range.since ? agent_ticks() : 0;
	const uint32_t depth = shared->range_depth;

	if (at >= depth) /* A detach has just zeroed the page. */
		return;
	for (; at + 1 < depth; at++)
		shared->ranges[at] = shared->ranges[at + 1];
	shared->range_depth = depth - 1;
	if (range.since)
		agent_emit(thread, EVENT_RANGE, (enum api)range.api, flags, range.name, range.since,
			   end, NULL);
}

void agent_range_pop(struct agent_thread *thread, enum api api, uint16_t domain)
{
	if (thread->excess_ranges) {
		thread->excess_ranges--;
		return;
	}
	for (uint32_t at = thread->shared->range_depth; at--;) {
		if (belongs_to(&thread->shared->ranges[at], api, domain)) {
			close_range_at(thread, at, 0);
			return;
		}
	}
}

int agent_range_depth(const struct agent_thread *thread, enum api api, uint16_t domain)
{
	int depth = (int)thread->excess_ranges;

	for (uint32_t at = 0; at < thread->shared->range_depth; at++)
		depth += belongs_to(&thread->shared->ranges[at], api, domain);
	return depth;
}

void ranges_abandon(struct agent_thread *thread)
{
	for (uint32_t at = thread->shared->range_depth; at--;)
		close_range_at(thread, at, EVENT_UNFINISHED);
}
