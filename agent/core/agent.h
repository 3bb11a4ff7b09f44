/*
 * What a runtime's hooks need from the core: the calling thread, the clock, and the ring.
 *
 *	struct agent_thread *thread = agent_thread();
 *	if (!thread)
 *		return real(...);
 *	const uint64_t start = agent_records(API_X) ? agent_ticks() : 0;
 *	result = real(...);
 *	if (start)
 *		agent_emit(thread, EVENT_CALL, API_X, 0, agent_sited(AGENT_NAME("x")), start,
 *			   agent_ticks(), (const int64_t[CALL_FIELDS]){[CALL_ERROR] = result});
 *
 * Every function of the core keeps errno, and is safe before constructors and after destructors.
 */
#pragma once

#include "agent/core/sites/sites.h"
#include "agent/core/thread.h"
