/* Writing events to a thread's ring. */
#pragma once

#include "agent/core/session/rings.h"

struct agent_thread {
	struct shared_thread *shared;
	struct agent_ring **ring; /* RCU protects the ring from `buffer` and from detach */
	uint32_t epoch;
	uint32_t tid;
	volatile bool writing; /* keeps a signal handler's event out of a half-written record */
	bool is_joining;       /* another tool's hook may annotate a call that the join makes */
	bool is_traced;
	bool has_no_slot;
	bool has_untold_loss;
	uint32_t excess_ranges; /* open ones beyond LIMIT_RANGE_DEPTH */
};

/* The caller holds the read lock, and has made sure of the room. */
AGENT_INLINE void agent_ring_put(struct agent_ring *ring, enum event_type type, uint64_t header,
				 uint64_t start, uint64_t end, const int64_t *fields)
{
	const uint64_t head = ring->head;
	struct shared_ring *shared = ring->shared;
	uint64_t *word = &shared->words[head & ring->mask];

	*word++ = header;
	*word++ = start;
	if (event_is_span(form_type(type)))
		*word++ = end;

	const unsigned count = fields ? record_field_count(type) : 0;

#pragma GCC unroll 16 /* the fields then go straight to the ring, and not by way of the stack */
	for (unsigned i = 0; i < count; i++)
		/* NOLINTNEXTLINE(clang-analyzer-core.uninitialized.Assign): it loses `count` */
		word[i] = (uint64_t)fields[i];
	ring->head = head + record_words(type);
	atomic_store_explicit(&shared->head, head + record_words(type), memory_order_release);
}

void agent_emit_slow(struct agent_thread *thread, uint64_t header, uint64_t start, uint64_t end,
		     const int64_t *fields);

/* The same with the text of its label, which is one of the page's spellings. */
void agent_emit_spelled(struct agent_thread *thread, uint64_t header, uint64_t start, uint64_t end,
			const int64_t *fields, const char *spelling);

/* False if the event must take the slow path. With `is_now`, `start` is the cycle counter's. */
AGENT_INLINE bool agent_put(struct agent_thread *thread, enum event_type type, uint64_t header,
			    bool is_now, uint64_t start, uint64_t end, const int64_t *fields)
{
	if (caa_unlikely(thread->writing))
		return false;

	struct agent_ring **const published = thread->ring;

	thread->writing = true;
	urcu_bp_read_lock();
	struct agent_ring *ring = rcu_dereference(*published);
	const bool fits = ring->head + record_words(type) <= ring->limit;

	if (caa_likely(fits))
		agent_ring_put(ring, type, header, is_now ? cycle_counter() : start, end, fields);
	urcu_bp_read_unlock();
	thread->writing = false;
	return fits;
}

/* As agent_emit, for an event that belongs to another thread: a launch's, say. */
AGENT_INLINE void agent_emit_as(struct agent_thread *thread, uint32_t tid, enum event_type type,
				enum api api, unsigned flags, uint32_t name, uint64_t start,
				uint64_t end, const int64_t *fields)
{
	const uint64_t header = record_header(type, api, flags, name, tid);

	if (caa_unlikely(!agent_put(thread, type, header, false, start, end, fields)))
		agent_emit_slow(thread, header, start, end, fields);
}

/*
 * Records an event, or counts it as lost; it does not ask whether the session records. Times are
 * ticks, or with RECORD_IN_NS monotonic_ns(). `end` counts only for a span. `fields` holds all of
 * the type's fields, and is NULL if it has none; the last of a call, a message or a collective
 * count only if `type` is a long_form. Not to be called under the RCU read lock.
 */
AGENT_INLINE void agent_emit(struct agent_thread *thread, enum event_type type, enum api api,
			     unsigned flags, uint32_t name, uint64_t start, uint64_t end,
			     const int64_t *fields)
{
	agent_emit_as(thread, thread->tid, type, api, flags, name, start, end, fields);
}

/*
 * Events that will be emitted later, such as a launch's kernel, count up here, and down on any
 * thread once they are emitted. The daemon takes what is left when the process ends for lost.
 */
AGENT_INLINE void agent_expect_events(struct agent_thread *thread, int64_t change)
{
	_Atomic int64_t *due = &thread->shared->events_due;

	/* Release: the event is in its ring first, so that a death in between cannot hide it. */
	atomic_store_explicit(due, atomic_load_explicit(due, memory_order_relaxed) + change,
			      memory_order_release);
}

/*
 * Adds an empty poll to the thread's run of them, which becomes one `call` with `repeat` before
 * its next event. A start of 0, for a poll that is not being recorded, ends the run.
 */
void agent_fold_poll(struct agent_thread *thread, enum api api, uint32_t name, uint64_t start,
		     uint64_t end);

/* Ends the run of empty polls, if there is one. */
void emit_folds(struct agent_thread *thread);

/* A new `corr`, unique in the process, without an atomic operation on most calls. */
int64_t agent_next_corr(void);
