#include "agent/core/sites/table.h"

#include "agent/core/base/memory.h"
#include "agent/core/base/names.h"

#define CHUNK_BYTES (64 * KIB)

struct site_entry *_Atomic site_buckets[1U << SITE_BUCKET_BITS];
static _Atomic size_t mapped_bytes;

bool site_table_is_full(void)
{
	return mapped_bytes > LIMIT_SITE_BYTES;
}

/* Not malloc, since a signal handler may make a mark. names_lock guards the chunk. */
static void *allocate(size_t size)
{
	static char *spare;
	static size_t spare_bytes;
	void *taken = NULL;

	agent_lock(&names_lock);
	if (size > spare_bytes)
		mapped_bytes += CHUNK_BYTES;
	if (size > spare_bytes && !site_table_is_full()) {
		spare = map_sparse(CHUNK_BYTES);
		spare_bytes = spare ? CHUNK_BYTES : 0;
	}
	if (size <= spare_bytes) {
		taken = spare;
		spare += size;
		spare_bytes -= size;
	}
	agent_unlock(&names_lock);
	return taken;
}

struct site_entry *site_add(const struct site_entry *entry, size_t size)
{
	struct site_entry *_Atomic *bucket = site_bucket(entry->key, entry->tag);
	struct site_entry *added = allocate(size);

	if (!added) {
		agent_log("it has too many sites; calls from new ones have none");
		return NULL;
	}
	memcpy(added, entry, size);
	added->next = *bucket;
	while (!atomic_compare_exchange_weak(bucket, &added->next, added))
		continue;
	return added;
}

uint32_t site_remember(uintptr_t key, uint32_t tag, uint32_t value)
{
	if (value != NAME_NONE)
		site_add(&(struct site_entry){key, tag, value, NULL}, sizeof(struct site_entry));
	return value;
}

/* It runs under the loader's lock, so it must take none. */
void agent_sites_forget(void)
{
	for (size_t i = 0; mapped_bytes && i < 1U << SITE_BUCKET_BITS; i++)
		if (atomic_load_explicit(&site_buckets[i], memory_order_relaxed))
			site_buckets[i] = NULL;
}
