/*
 * A hash table of the library's handles. Its user does the locking.
 *
 * The library may give a handle to one thread while another, whose call freed it, has yet to remove
 * it here. So a handle can be present twice, and a thread finds its own entry by the `horizon`: the
 * serial number that was the latest when its call began.
 */
#pragma once

#include "agent/mpi/backend/abi.h"

#define NEWEST UINT64_MAX
#define HASH_BITS 64

struct entry {
	struct entry *next; /* newer ones come first */
	uintptr_t handle;
	uint64_t serial;
};

struct table {
	struct entry **buckets;
	unsigned shift; /* from a hash to its bucket */
	size_t count, limit;
	_Atomic uint64_t serial; /* atomic only because table_horizon takes no lock */
};

/* Makes the table usable and empty, handing over what it held. False if memory ran out. */
bool table_reset(struct table *table, void (*drop)(struct entry *)) PER_ABI(table_reset);
void table_grow(struct table *table) PER_ABI(table_grow);

AGENT_INLINE size_t table_bucket_count(const struct table *table)
{
	return table->buckets ? (size_t)1 << (HASH_BITS - table->shift) : 0;
}

AGENT_INLINE struct entry **table_bucket(const struct table *table, uintptr_t handle)
{
	return &table->buckets[handle * UINT64_C(0x9e3779b97f4a7c15) >> table->shift];
}

AGENT_INLINE uint64_t table_horizon(const struct table *table)
{
	return atomic_load_explicit(&table->serial, memory_order_relaxed);
}

/* The link to the handle's newest entry within the horizon. It points to NULL if there is none. */
AGENT_INLINE struct entry **table_find(const struct table *table, uintptr_t handle,
				       uint64_t horizon)
{
	struct entry **link = table_bucket(table, handle);

	while (*link && caa_unlikely((*link)->handle != handle || (*link)->serial > horizon))
		link = &(*link)->next;
	return link;
}

AGENT_INLINE void table_add(struct table *table, uintptr_t handle, struct entry *entry)
{
	struct entry **bucket = table_bucket(table, handle);
	const uint64_t serial = table_horizon(table) + 1;

	*entry = (struct entry){.next = *bucket, .handle = handle, .serial = serial};
	*bucket = entry;
	atomic_store_explicit(&table->serial, serial, memory_order_relaxed);
	if (caa_unlikely(++table->count > table->limit))
		table_grow(table);
}

AGENT_INLINE void table_remove(struct table *table, struct entry **link)
{
	*link = (*link)->next;
	table->count--;
}
