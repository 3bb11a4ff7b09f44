/*
 * Giving a name the site of the call in progress; see lib/abi/sites.h. The result is an id like any
 * other, with the same text. Where no site can be had, it is the name itself.
 */
#pragma once

#include "agent/core/sites/table.h"

/* `known` is a shortcut or NULL. The rest are the registers of the first frame. */
uint32_t agent_sited_by_stack(uint32_t name, const struct site_entry *known,
			      uintptr_t return_address, uintptr_t stack_pointer,
			      uintptr_t frame_pointer);

/*
 * `name` has no site yet. It works from any depth of the agent, or of a runtime. It is one look-up
 * in a function that the program has called itself, and two behind a binding.
 */
AGENT_INLINE uint32_t agent_sited(uint32_t name)
{
	const uintptr_t caller = (uintptr_t)__builtin_return_address(0);
	const struct site_entry *known = site_find(caller, name);
	const uint32_t sited = site_value(known);

	if (caa_likely(sited))
		return sited;
	/* On x86-64 and AArch64 alike, a frame pointer leads to the caller's. */
	return agent_sited_by_stack(name, known, caller, (uintptr_t)__builtin_dwarf_cfa(),
				    *(const uintptr_t *)__builtin_frame_address(0));
}

/* Only that one look-up, for a path that has a slower one to fall back on; or NAME_NONE. */
AGENT_INLINE uint32_t agent_sited_if_known(uint32_t name)
{
	return site_value(site_find((uintptr_t)__builtin_return_address(0), name));
}

/* `name` at a NAME_LINE, which may be NAME_NONE. */
uint32_t agent_sited_at_line(uint32_t name, uint32_t line);

/* `name` at the script's line, if `caller` is in an interpreter. It works on any stack. */
uint32_t agent_sited_in_script(uint32_t name, const void *caller);

/* `name` with the site that `other` has, such as a kernel's with its launch's. Any thread may ask.
 */
uint32_t agent_sited_as(uint32_t name, uint32_t other);
