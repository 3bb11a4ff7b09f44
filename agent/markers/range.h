/* Nested ranges and marks, for every annotation API. */
#pragma once

#include "agent/core/agent.h"

/*
 * Each API and domain nests on its own. Call both whether or not the session records: a range is
 * recorded if `recorded` was true at its push, and only then does its name matter.
 */
void agent_range_push(struct agent_thread *thread, enum api api, uint16_t domain, bool recorded,
		      uint32_t name);
void agent_range_pop(struct agent_thread *thread, enum api api, uint16_t domain);

/* How many ranges of this API and domain are open on the thread. */
int agent_range_depth(const struct agent_thread *thread, enum api api, uint16_t domain);
