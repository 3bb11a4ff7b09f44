/*
 * Every CUDA call takes an id, so ids run far ahead of submissions. Several ways to a set keep
 * two that are in flight together from pushing each other out.
 */
#include "agent/cuda/origins.h"

#include <stddef.h>

#include "agent/cuda/follow.h"

#define SETS 8192U
#define WAYS 8U

static struct cuda_origin origins[SETS * WAYS];

static uint64_t ticks_of(const struct cuda_origin *origin)
{
	return atomic_load_explicit(&origin->ticks, memory_order_relaxed);
}

void cuda_origin_note(uint32_t corr, uint32_t tid, uint32_t call, uint32_t name, uint64_t ticks)
{
	struct cuda_origin *set = &origins[corr % SETS * WAYS], *oldest = set;

	for (unsigned way = 1; way < WAYS; way++)
		if (ticks_of(&set[way]) < ticks_of(oldest))
			oldest = &set[way];
	atomic_store_explicit(&oldest->tid, tid, memory_order_relaxed);
	atomic_store_explicit(&oldest->call, call, memory_order_relaxed);
	atomic_store_explicit(&oldest->name, name, memory_order_relaxed);
	atomic_store_explicit(&oldest->ticks, ticks, memory_order_relaxed);
	atomic_store_explicit(&oldest->is_due, false, memory_order_relaxed);
	atomic_store_explicit(&oldest->has_ended, false, memory_order_relaxed);
	atomic_store_explicit(&oldest->tally, TALLY_NONE, memory_order_relaxed);
	atomic_store_explicit(&oldest->end, 0, memory_order_relaxed);
	atomic_store_explicit(&oldest->corr, corr, memory_order_release);
}

struct cuda_origin *cuda_origin_of(uint32_t corr)
{
	struct cuda_origin *set = &origins[corr % SETS * WAYS];

	for (unsigned way = 0; corr && way < WAYS; way++)
		if (atomic_load_explicit(&set[way].corr, memory_order_acquire) == corr)
			return &set[way];
	return NULL;
}

const struct cuda_origin *cuda_origin_next_due(const struct cuda_origin *previous)
{
	for (const struct cuda_origin *at = previous ? previous + 1 : origins;
	     at < origins + SETS * WAYS; at++)
		if (at->is_due)
			return at;
	return NULL;
}

void cuda_origins_cancel(void)
{
	for (struct cuda_origin *at = origins; at < origins + SETS * WAYS; at++)
		if (at->is_due)
			at->is_due = false;
}

struct cuda_times cuda_kernel_times(uint32_t corr)
{
	const struct cuda_origin *origin = cuda_origin_of(corr);
	const uint64_t end = origin ? atomic_load_explicit(&origin->end, memory_order_acquire) : 0;

	return (struct cuda_times){end ? origin->start : 0, end};
}
