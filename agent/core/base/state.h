/* Whether the process is traced, the pages that it shares with the daemon, and its clock. */
#pragma once

#ifdef __clang_analyzer__
#undef _LGPL_SOURCE /* it cannot see that liburcu's inline read lock registers its thread */
#endif
#include <urcu/urcu-bp.h>

#include "agent/core/base/guest.h"
#include "lib/abi/event.h"
#include "lib/abi/futex.h"
#include "lib/abi/page.h"

#define AGENT_EXPORT __attribute__((visibility("default")))
#define AGENT_LOCAL __attribute__((visibility("hidden")))
#define AGENT_INLINE static inline __attribute__((always_inline))

/* How long a program's thread waits for a link thread or a daemon that does not answer. */
#define AGENT_PATIENCE_NS (3 * NS_PER_S)

enum agent_state {
	AGENT_UNTRIED,
	AGENT_TRACED,
	AGENT_UNTRACED, /* disabled, without a daemon, refused or released */
};

/* Guards joining, the slots and the runtime list. Locks nest: state, rings, names, maps. */
extern AGENT_LOCAL struct agent_lock state_lock;
extern AGENT_LOCAL _Atomic enum agent_state agent_state;
extern AGENT_LOCAL _Atomic pid_t agent_traced_pid;
extern AGENT_LOCAL _Thread_local bool is_link_thread;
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

/* False in a vfork's child, which shares the memory of a traced process. */
static inline bool is_traced_process(void)
{
	return agent_state == AGENT_TRACED && agent_traced_pid == getpid();
}

/* Wakes the link thread and the worker. */
static inline void agent_ring_bell(void)
{
	futex_bump(&agent_control->doorbell);
}

/* Waits for `word` to leave the value `seen`. False if it did not in time. */
bool await_change(_Atomic uint32_t *word, uint32_t seen, int64_t timeout_ns);

/* Counts events that a runtime dropped or that could not be followed. Any thread may call it. */
void agent_count_lost(uint64_t count);

/* Counts expected events down without a thread, when they will not come. */
void agent_cancel_events(int64_t count);
