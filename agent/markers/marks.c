/* The annotations of gputrace.h. */
#include <string.h>

#include "agent/core/base/names.h"
#include "agent/core/session/link.h"
#include "agent/markers/gputrace.h"
#include "agent/markers/ranges.h"

static __attribute__((noinline)) void any_mark(const char *name)
{
	struct agent_thread *thread = agent_annotator(API_USER);

	if (thread)
		agent_mark(thread, API_USER, agent_label(name));
}

/*
 * A mark in the usual case. It reads the slow cycle counter last, while the way to the ring is
 * still being found. False if it did nothing.
 */
AGENT_INLINE bool try_mark(const char *text)
{
	const struct page_control *control = agent_control;

	if (agent_self.epoch != atomic_load_explicit(&agent_epoch, memory_order_relaxed) ||
	    !agent_self.is_traced ||
	    !(atomic_load_explicit(&control->sources, memory_order_relaxed) &
	      SOURCE_OF(API_USER)) ||
	    !atomic_load_explicit(&control->uses_counter, memory_order_relaxed))
		return false;

	const uint32_t plain = agent_name_if_recent(text);
	const uint32_t name = plain ? agent_sited_if_known(plain) : NAME_NONE;

	return name && agent_put(&agent_self, EVENT_MARK,
				 record_header(EVENT_MARK, API_USER, 0, name, agent_self.tid), true,
				 0, 0, NULL);
}

AGENT_EXPORT void gputrace_agent_mark(const char *name)
{
	if (caa_unlikely(!try_mark(name)))
		any_mark(name);
}

AGENT_EXPORT void gputrace_agent_counter(const char *name, double value)
{
	struct agent_thread *thread = agent_annotator(API_USER);
	int64_t fields[COUNTER_FIELDS];

	if (!thread)
		return;
	memcpy(&fields[COUNTER_VALUE], &value, sizeof(value));
	agent_emit_label(thread, thread->tid, EVENT_COUNTER, API_USER, 0,
			 agent_sited_label(agent_label(name)), agent_ticks(), 0, fields);
}

AGENT_EXPORT void gputrace_agent_range_push(const char *name)
{
	struct agent_thread *thread = agent_thread();
	const bool recorded = agent_records(API_USER);

	if (thread)
		agent_range_push(thread, API_USER, 0, recorded,
				 recorded ? agent_sited_label(agent_label(name)) : NAME_NONE);
}

AGENT_EXPORT void gputrace_agent_range_pop(void)
{
	struct agent_thread *thread = agent_thread();

	if (thread)
		agent_range_pop(thread, API_USER, 0);
}

static void set_recording(bool records)
{
	struct agent_thread *thread = agent_thread();

	if (thread) {
		emit_folds(thread);
		link_set_recording(records, SCOPE_SESSION);
	}
}

AGENT_EXPORT void gputrace_agent_start(void)
{
	set_recording(true);
}

AGENT_EXPORT void gputrace_agent_stop(void)
{
	set_recording(false);
}
