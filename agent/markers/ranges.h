/* The marks and ranges of every annotation API: gputrace.h, NVTX and ROCTx. Names are labels. */
#pragma once

#include "agent/markers/labels.h"

/* The calling thread, if the API's annotations are being recorded. */
AGENT_INLINE struct agent_thread *agent_annotator(enum api api)
{
	struct agent_thread *thread = agent_thread();

	return thread && agent_records(api) ? thread : NULL;
}

AGENT_INLINE void agent_mark(struct agent_thread *thread, enum api api, uint32_t label)
{
	agent_emit_label(thread, thread->tid, EVENT_MARK, api, 0, agent_sited_label(label),
			 agent_ticks(), 0, NULL);
}

/*
 * Nested ranges. Each API and domain nests on its own. Call both whether or not the session
 * records: a range is recorded if `recorded` was true at its push, and only then does its name
 * matter.
 */
void agent_range_push(struct agent_thread *thread, enum api api, uint16_t domain, bool recorded,
		      uint32_t name);
/* A `name` other than NAME_NONE replaces the one that the range began with, but for its site. */
void agent_range_pop_as(struct agent_thread *thread, enum api api, uint16_t domain, uint32_t name);
#define agent_range_pop(thread, api, domain) agent_range_pop_as(thread, api, domain, NAME_NONE)

/* How many nested ranges of this API and domain are open on the thread. */
int agent_range_depth(const struct agent_thread *thread, enum api api, uint16_t domain);

/*
 * Start/end ranges, which may overlap, and end on another thread. Start only those that are to be
 * recorded, each with an id that no other open range of the API has. Ending another id is harmless.
 */
void agent_range_start(struct agent_thread *thread, enum api api, uint64_t id, uint32_t name);
void agent_range_end_as(enum api api, uint64_t id, uint32_t name);
#define agent_range_end(api, id) agent_range_end_as(api, id, NAME_NONE)
