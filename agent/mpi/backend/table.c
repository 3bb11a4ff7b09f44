#include "agent/mpi/backend/table.h"

#include <errno.h>
#include <stdlib.h>

#define FIRST_BUCKET_BITS 8

static bool resize(struct table *table, unsigned shift)
{
	const size_t old_count = table_bucket_count(table);
	struct entry **old = table->buckets;
	const int saved = errno;
	struct entry **buckets = calloc((size_t)1 << (HASH_BITS - shift), sizeof(*buckets));

	errno = saved;
	if (!buckets)
		return false;
	table->buckets = buckets;
	table->shift = shift;
	table->limit = table_bucket_count(table) / 2;
	for (size_t i = 0; i < old_count; i++) {
		while (old[i]) {
			struct entry *entry = old[i];

			old[i] = entry->next;
			entry->next = NULL;
			/* No serial is within a horizon of 0: this appends, and keeps the order. */
			*table_find(table, entry->handle, 0) = entry;
		}
	}
	free(old);
	return true;
}

void table_grow(struct table *table)
{
	if (!resize(table, table->shift - 1))
		table->limit *= 2; /* longer chains still work */
}

bool table_reset(struct table *table, void (*drop)(struct entry *))
{
	for (size_t i = 0; i < table_bucket_count(table); i++) {
		while (table->buckets[i]) {
			struct entry *entry = table->buckets[i];

			table_remove(table, &table->buckets[i]);
			drop(entry);
		}
	}
	return table->buckets || resize(table, HASH_BITS - FIRST_BUCKET_BITS);
}
