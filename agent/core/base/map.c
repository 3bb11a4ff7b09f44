/*
 * Open addressing. A key keeps its slot when it is removed, so a reader never sees one slot change
 * keys; a table that runs out of slots is replaced by a fresh one of the live entries.
 */
#include "agent/core/base/map.h"

#include <stdlib.h>

#define FIRST_SLOTS 64

struct agent_map_table {
	size_t mask, used;
	_Atomic uintptr_t value_of_zero; /* 0 marks a free slot, so that key lives apart */
	struct slot {
		_Atomic uintptr_t key; /* released after its first value */
		_Atomic uintptr_t value;
	} slots[];
};

pthread_mutex_t maps_lock = PTHREAD_MUTEX_INITIALIZER;

static inline struct slot *probe(struct agent_map_table *table, uintptr_t key, bool *is_found)
{
	for (size_t at = key * UINT64_C(0x9e3779b97f4a7c15) >> 32;; at++) {
		struct slot *slot = &table->slots[at & table->mask];
		const uintptr_t held = atomic_load_explicit(&slot->key, memory_order_acquire);

		*is_found = held == key;
		if (*is_found || !held)
			return slot;
	}
}

uintptr_t agent_map_get(const struct agent_map *map, uintptr_t key)
{
	uintptr_t value = 0;

	urcu_bp_read_lock();
	struct agent_map_table *table = rcu_dereference(map->table);

	if (table) {
		bool is_found;
		struct slot *slot = probe(table, key, &is_found);

		/* Acquire: the value may point to something that its writer has just filled. */
		if (is_found)
			value = atomic_load_explicit(key ? &slot->value : &table->value_of_zero,
						     memory_order_acquire);
	}
	urcu_bp_read_unlock();
	return value;
}

static void store(struct agent_map_table *table, uintptr_t key, uintptr_t value)
{
	bool is_found;
	struct slot *slot = probe(table, key, &is_found);

	if (!is_found && !value)
		return;
	atomic_store_explicit(key ? &slot->value : &table->value_of_zero, value,
			      memory_order_release);
	if (!is_found) {
		atomic_store_explicit(&slot->key, key, memory_order_release);
		table->used++;
	}
}

static struct agent_map_table *rebuilt(const struct agent_map_table *old)
{
	const size_t old_slots = old ? old->mask + 1 : 0;
	size_t live = 0, slots = FIRST_SLOTS;

	for (size_t i = 0; i < old_slots; i++)
		live += old->slots[i].value != 0;
	while (slots < 4 * live)
		slots *= 2;

	struct agent_map_table *table = calloc(1, sizeof(*table) + slots * sizeof(struct slot));

	if (!table)
		return NULL;
	table->mask = slots - 1;
	table->value_of_zero = old ? old->value_of_zero : 0;
	for (size_t i = 0; i < old_slots; i++)
		if (old->slots[i].key)
			store(table, old->slots[i].key, old->slots[i].value);
	return table;
}

bool agent_map_set(struct agent_map *map, uintptr_t key, uintptr_t value)
{
	const int saved = errno;

	pthread_mutex_lock(&maps_lock);
	struct agent_map_table *old = map->table, *table = old;

	if (value && (!old || 2 * old->used > old->mask))
		table = rebuilt(old);
	if (table) {
		store(table, key, value);
		rcu_assign_pointer(map->table, table);
	}
	pthread_mutex_unlock(&maps_lock);
	if (old && table && table != old) {
		urcu_bp_synchronize_rcu();
		free(old);
	}
	errno = saved;
	return table || !value;
}
