/*
 * Nested ranges live in the page, so that the daemon can close those of a process that dies.
 * Start/end ranges live in one hash table, which takes no lock.
 */
#include "agent/markers/ranges.h"

#include <sys/mman.h>

#include "agent/core/base/listener.h"
#include "agent/core/base/memory.h"
#include "agent/core/base/names.h"
#include "agent/core/runtime.h"

#define TABLE_SLOTS 65536U
#define STARTED_MAX (TABLE_SLOTS / 2) /* so that a free slot is never far */
#define CLAIMED UINT64_MAX

struct started_range {
	_Atomic uint64_t key; /* 0 if free; whoever swaps in CLAIMED owns the rest */
	uint64_t start;
	uint32_t name, tid, epoch;
	enum api api;
};

static struct started_range *_Atomic table; /* made at its first use */
static _Atomic uint32_t started_count;
static _Atomic uint32_t most_probes; /* that a start has needed, and so an end must make */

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
		agent_drop_label(name);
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
		agent_emit_label(thread, thread->tid, EVENT_RANGE, (enum api)range.api, flags,
				 range.name, range.since, end, NULL);
	else
		agent_drop_label(range.name);
}

void agent_range_pop_as(struct agent_thread *thread, enum api api, uint16_t domain, uint32_t name)
{
	if (thread->excess_ranges) {
		thread->excess_ranges--;
		agent_drop_label(name);
		return;
	}
	for (uint32_t at = thread->shared->range_depth; at--;) {
		if (belongs_to(&thread->shared->ranges[at], api, domain)) {
			if (name)
				thread->shared->ranges[at].name =
					agent_relabel(thread->shared->ranges[at].name, name);
			close_range_at(thread, at, 0);
			return;
		}
	}
	agent_drop_label(name);
}

int agent_range_depth(const struct agent_thread *thread, enum api api, uint16_t domain)
{
	int depth = (int)thread->excess_ranges;

	for (uint32_t at = 0; at < thread->shared->range_depth; at++)
		depth += belongs_to(&thread->shared->ranges[at], api, domain);
	return depth;
}

static void close_nested(struct agent_thread *thread)
{
	for (uint32_t at = thread->shared->range_depth; at--;)
		close_range_at(thread, at, EVENT_UNFINISHED);
}

AGENT_LISTENER = {.thread_ends = close_nested};

static uint64_t key_of(enum api api, uint64_t id)
{
	return id << 8 | api;
}

/* Ids come in sequence. Each key has its own odd stride, which leaps a run of open ranges. */
static struct started_range *probe(uint64_t key, uint32_t number)
{
	const uint64_t stride = key * UINT64_C(0x9e3779b97f4a7c15) >> 48 | 1;

	return &table[((key >> 8) + number * stride) % TABLE_SLOTS];
}

static bool claim(struct started_range *range, uint64_t key)
{
	return range->key == key && atomic_compare_exchange_strong(&range->key, &key, CLAIMED);
}

/* With no thread it is only forgotten. */
static void end_claimed(struct agent_thread *thread, struct started_range *range, unsigned flags)
{
	/* One from before a fork or a detach belongs to another process or session. */
	if (thread && thread->epoch == range->epoch) {
		agent_emit_label(thread, range->tid, EVENT_RANGE, range->api, flags, range->name,
				 range->start, agent_ticks(), NULL);
		agent_expect_events(thread, -1);
	}
	atomic_store_explicit(&range->key, 0, memory_order_release);
	started_count--;
}

static void end_all(struct agent_thread *thread)
{
	for (uint32_t slot = 0; started_count && slot < TABLE_SLOTS; slot++) {
		const uint64_t key = table[slot].key;

		if (key && key != CLAIMED && claim(&table[slot], key))
			end_claimed(thread, &table[slot], EVENT_UNFINISHED);
	}
}

static void record_unfinished(void)
{
	end_all(agent_thread());
}

static void forget_all(void)
{
	end_all(NULL);
}

static bool has_table(void)
{
	static const struct agent_runtime runtime = {
		.finish = record_unfinished, .forked = forget_all, .released = forget_all};
	struct started_range *none = NULL;

	agent_add_runtime(&runtime);
	if (table)
		return true;

	struct started_range *made = map_sparse(TABLE_SLOTS * sizeof(*made));

	if (made && !atomic_compare_exchange_strong(&table, &none, made))
		munmap(made, TABLE_SLOTS * sizeof(*made));
	return table != NULL;
}

void agent_range_start(struct agent_thread *thread, enum api api, uint64_t id, uint32_t name)
{
	const uint64_t key = key_of(api, id);
	struct started_range *range;
	uint32_t probes = 0;

	if (started_count >= STARTED_MAX || !has_table()) {
		agent_drop_label(name);
		agent_count_lost(1);
		agent_log("no room for more than %u open start/end ranges; those beyond are lost",
			  table ? STARTED_MAX : 0);
		return;
	}
	started_count++;
	while (!claim(range = probe(key, probes++), 0))
		;
	for (uint32_t most = most_probes; most < probes;)
		atomic_compare_exchange_weak(&most_probes, &most, probes);
	range->name = name;
	range->tid = thread->tid;
	range->epoch = thread->epoch;
	range->api = api;
	agent_expect_events(thread, 1);
	range->start = agent_ticks();
	atomic_store_explicit(&range->key, key, memory_order_release);
}

void agent_range_end_as(enum api api, uint64_t id, uint32_t name)
{
	const uint64_t key = key_of(api, id);

	for (uint32_t number = 0; number < most_probes; number++) {
		struct started_range *range = probe(key, number);

		if (claim(range, key)) {
			range->name = name ? agent_relabel(range->name, name) : range->name;
			end_claimed(agent_thread(), range, 0);
			return;
		}
	}
	agent_drop_label(name);
}
