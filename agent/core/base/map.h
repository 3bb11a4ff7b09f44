/*
 * A map from a runtime's handles to nonzero words. Lookups take no lock: RCU protects the table
 * from growth. A zeroed map is empty, so a static one needs no set-up. Maps survive a fork.
 */
#pragma once

#include "agent/core/base/state.h"

extern AGENT_LOCAL pthread_mutex_t maps_lock; /* serialises every map's writers */

struct agent_map {
	struct agent_map_table *table;
};

/* The value of `key`, or 0. */
uintptr_t agent_map_get(const struct agent_map *map, uintptr_t key);

/*
 * Sets `key`, or with a value of 0 removes it. False if memory ran out. It may wait for a grace
 * period, so it is for set-up calls, and not to be called under the RCU read lock.
 */
bool agent_map_set(struct agent_map *map, uintptr_t key, uintptr_t value);
