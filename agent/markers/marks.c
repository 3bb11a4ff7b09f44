/* The annotations of gputrace.h. */
#include <string.h>

#include "agent/core/base/names.h"
#include "agent/core/runtime.h"
#include "agent/markers/gputrace.h"
#include "agent/markers/range.h"

/* The calling thread, if its annotations are being recorded. */
AGENT_INLINE struct agent_thread *recording_thread(void)
{
	struct agent_thread *thread = agent_thread();

	return thread && agent_records(API_USER) ? thread : NULL;
}

static __attribute__((noinline)) void any_mark(const char *name)
{
	struct agent_thread *thread = recording_thread();

	if (thread)
		agent_emit(thread, EVENT_MARK, API_USER, 0, agent_name_cached(name), agent_ticks(),
			   0, NULL);
}

AGENT_EXPORT void gputrace_agent_mark(const char *name)
{
	if (!agent_try_mark(API_USER, agent_name_of_literal(name)))
		any_mark(name);
}

AGENT_EXPORT void gputrace_agent_counter(const char *name, double value)
{
	struct agent_thread *thread = recording_thread();
	int64_t fields[COUNTER_FIELDS];

	if (!thread)
		return;
	memcpy(&fields[COUNTER_VALUE], &value, sizeof(value));
	agent_emit(thread, EVENT_COUNTER, API_USER, 0, agent_name_cached(name), agent_ticks(), 0,
		   fields);
}

AGENT_EXPORT void gputrace_agent_range_push(const char *name)
{
	struct agent_thread *thread = agent_thread();
	const bool recorded = agent_records(API_USER);

	if (thread)
		agent_range_push(thread, API_USER, 0, recorded,
				 recorded ? agent_name_cached(name) : NAME_NONE);
}

AGENT_EXPORT void gputrace_agent_range_pop(void)
{
	struct agent_thread *thread = agent_thread();

	if (thread)
		agent_range_pop(thread, API_USER, 0);
}

AGENT_EXPORT void gputrace_agent_start(void)
{
	agent_set_recording(true);
}

AGENT_EXPORT void gputrace_agent_stop(void)
{
	agent_set_recording(false);
}
