/*
 * What a runtime's hooks need from the core: the calling thread, the clock, and the ring.
 *
 *	struct agent_thread *thread = agent_thread();
 *	if (!thread)
 *		return real(...);
 *	const uint64_t start = agent_records(API_X) ? agent_ticks() : 0;
 *	result = real(...);
 *	if (start)
 *		agent_emit(thread, EVENT_CALL, API_X, 0, AGENT_NAME("x"), start, agent_ticks(),
 *			   (const int64_t[CALL_FIELDS]){[CALL_ERROR] = result});
 *
 * Every function of the core keeps errno, and is safe before constructors and after destructors.
 */
#pragma once

#ifdef __clang_analyzer__
#undef _LGPL_SOURCE /* it cannot see that liburcu's inline read lock registers its thread */
#endif
#include <urcu/urcu-bp.h>

#include "lib/abi/clock.h"
#include "lib/abi/page.h"
#include "lib/abi/ring.h"

#define AGENT_EXPORT __attribute__((visibility("default")))
#define AGENT_LOCAL __attribute__((visibility("hidden")))
#define AGENT_INLINE static inline __attribute__((always_inline))

/* The writer's side of a ring. */
struct agent_ring {
	struct shared_ring *shared;
	uint64_t mask; /* capacity in words, less one */
	uint64_t head;
	uint64_t limit; /* a record that would pass it takes the slow path; 0 forces that */
};

struct agent_thread {
	struct shared_thread *shared;
	struct agent_ring **ring; /* RCU protects the ring from `buffer` and from detach */
	uint32_t epoch;
	uint32_t tid;
	volatile bool writing; /* keeps a signal handler's event out of a half-written record */
	bool is_joining;       /* and one out of a half-made join */
	bool is_traced;
	bool is_link;
	bool has_no_slot;
	bool has_untold_loss;
	uint32_t excess_ranges; /* open ones beyond LIMIT_RANGE_DEPTH */
};

extern AGENT_LOCAL _Thread_local struct agent_thread agent_self;
/* Changes when the process joins, leaves or forks, so that each thread looks again. */
extern AGENT_LOCAL _Atomic uint32_t agent_epoch;
/*
 * Valid once agent_thread has returned a thread, and from then on for ever: after a detach or a
 * fork it is private zeroed memory, so a hook that was blocked meanwhile can finish.
 */
extern AGENT_LOCAL struct page *agent_page;
/* Valid on the same terms as agent_page. */
extern AGENT_LOCAL struct rule_page *agent_rules;
/* Always valid: agent_page's control block, or one that records nothing. */
extern AGENT_LOCAL struct page_control *_Atomic agent_control;

struct agent_thread *agent_thread_slow(void);

/*
 * The calling thread, or NULL if it is not traced. The first call joins the session, so make it
 * only once the program really uses a runtime.
 */
AGENT_INLINE struct agent_thread *agent_thread(void)
{
	if (caa_unlikely(agent_self.epoch !=
			 atomic_load_explicit(&agent_epoch, memory_order_relaxed)))
		return agent_thread_slow();
	return agent_self.is_traced ? &agent_self : NULL;
}

AGENT_INLINE uint32_t agent_sources(void)
{
	return atomic_load_explicit(&agent_control->sources, memory_order_relaxed);
}

AGENT_INLINE bool agent_records(enum api api)
{
	return agent_sources() & SOURCE_OF(api);
}

/* Whether a GPU runtime's host calls are wanted, besides its device work. */
AGENT_INLINE bool agent_records_calls(enum api api)
{
	const uint32_t wanted = SOURCE_OF(api) | SOURCE_CALLS;

	return (agent_sources() & wanted) == wanted;
}

AGENT_INLINE uint64_t agent_ticks(void)
{
	if (caa_likely(atomic_load_explicit(&agent_control->uses_counter, memory_order_relaxed)))
		return cycle_counter();
	return (uint64_t)monotonic_ns();
}

/* The start, in ticks, to give a call that began before the session recorded. */
AGENT_INLINE uint64_t agent_recording_since(void)
{
	atomic_thread_fence(memory_order_acquire); /* pairs with the release of `sources` */
	return atomic_load_explicit(&agent_control->started_at, memory_order_relaxed);
}

/* The caller holds the read lock, and has made sure of the room. */
AGENT_INLINE void agent_ring_put(struct agent_ring *ring, enum event_type type, uint64_t header,
				 uint64_t start, uint64_t end, const int64_t *fields)
{
	const uint64_t head = ring->head;
	struct shared_ring *shared = ring->shared;
	uint64_t *word = &shared->words[head & ring->mask];

	*word++ = header;
	*word++ = start;
	if (event_is_span(type))
		*word++ = end;

	const unsigned count = fields ? event_field_count(type) : 0;

#pragma GCC unroll 16 /* the fields then go straight to the ring, and not by way of the stack */
	for (unsigned i = 0; i < count; i++)
		word[i] = (uint64_t)fields[i];
	ring->head = head + record_words(type);
	atomic_store_explicit(&shared->head, head + record_words(type), memory_order_release);
}

void agent_emit_slow(struct agent_thread *thread, uint64_t header, uint64_t start, uint64_t end,
		     const int64_t *fields);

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

/* Whether the read lock would not have to register this thread first. */
AGENT_INLINE bool agent_is_known_to_rcu(void)
{
#ifdef _LGPL_SOURCE
	return URCU_TLS(urcu_bp_reader) != NULL;
#else
	return true;
#endif
}

/*
 * A mark in the usual case, for which it calls nothing and so need save no register. It reads the
 * slow cycle counter last, while the way to the ring is still being found. False if it did nothing.
 */
AGENT_INLINE bool agent_try_mark(enum api api, uint32_t name)
{
	const struct page_control *control = agent_control;

	return caa_likely(
		name &&
		agent_self.epoch == atomic_load_explicit(&agent_epoch, memory_order_relaxed) &&
		agent_self.is_traced &&
		atomic_load_explicit(&control->sources, memory_order_relaxed) & SOURCE_OF(api) &&
		atomic_load_explicit(&control->uses_counter, memory_order_relaxed) &&
		agent_is_known_to_rcu() &&
		agent_put(&agent_self, EVENT_MARK,
			  record_header(EVENT_MARK, api, 0, name, agent_self.tid), true, 0, 0,
			  NULL));
}

/*
 * Records an event, or counts it as lost; it does not ask whether the session records. Times are
 * ticks, or with RECORD_IN_NS monotonic_ns(). `end` counts only for a span. `fields` holds all of
 * the type's fields, and is NULL if it has none. Not to be called under the RCU read lock.
 */
AGENT_INLINE void agent_emit(struct agent_thread *thread, enum event_type type, enum api api,
			     unsigned flags, uint32_t name, uint64_t start, uint64_t end,
			     const int64_t *fields)
{
	agent_emit_as(thread, thread->tid, type, api, flags, name, start, end, fields);
}

/* Counts events that a runtime dropped or that could not be followed. Any thread may call it. */
void agent_count_lost(uint64_t count);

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

/* Counts expected events down without a thread, when they will not come. */
void agent_cancel_events(int64_t count);

/*
 * Adds an empty poll to the thread's run of them, which becomes one `call` with `repeat` before
 * its next event. A start of 0, for a poll that is not being recorded, ends the run.
 */
void agent_fold_poll(struct agent_thread *thread, enum api api, uint32_t name, uint64_t start,
		     uint64_t end);

/* A new `corr`, unique in the process, without an atomic operation on most calls. */
int64_t agent_next_corr(void);

struct agent_thread *agent_lane(struct agent_thread *lane);
