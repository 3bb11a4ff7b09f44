/*
 * Giving a name the site of the call in progress; see lib/abi/sites.h. The result is an id like any
 * other, with the same text. Where no site can be had, it is the name itself.
 */
#pragma once

#include "agent/core/sites/table.h"

uint32_t agent_sited_by_stack(uint32_t name);

/*
 * `name` has no site yet. It works from any depth of the agent, or of a runtime. It is one look-up
 * in a function that the program has called itself, and one more for each frame in between.
 */
AGENT_INLINE uint32_t agent_sited(uint32_t name)
{
	const struct site_entry *known = site_find((uintptr_t)__builtin_return_address(0), name);

	return caa_likely(known) ? atomic_load_explicit(&known->value, memory_order_relaxed)
				 : agent_sited_by_stack(name);
}

/* `name` with the site that `other` has, such as a kernel's with its launch's. Any thread may ask.
 */
uint32_t agent_sited_as(uint32_t name, uint32_t other);
