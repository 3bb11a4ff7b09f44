/* What has been learnt of return addresses: a hash table that is read without a lock. */
#pragma once

#include "agent/core/base/state.h"

#define SITE_BUCKET_BITS 14

/*
 * What an entry's key is. With a name for its tag, it is a return address, a place or another
 * name, and the value is the first name with that site.
 */
enum site_tag {
	TAG_CODE = LIMIT_NAMES, /* a return address: it begins a struct code */
	TAG_PATH,		/* a hash of return addresses; the value is their place */
	TAG_IMAGE,  /* an image's segments; it begins a struct known_image, with its name */
	TAG_USES,   /* a place; the value counts its names */
	TAG_SCRIPT, /* a hash of a script's path; the value tells whose it is */
	TAG_LINE,   /* a hash of what tells a script's line; the value is its NAME_LINE */
};

/* Entries are never freed, and only `value` changes. A larger struct may begin with one. */
struct site_entry {
	uintptr_t key;
	uint32_t tag;
	_Atomic uint32_t value;
	struct site_entry *next;
};

extern AGENT_LOCAL struct site_entry *_Atomic site_buckets[1U << SITE_BUCKET_BITS];

/* The low bits of return addresses, and of ids, are spread well as they are. */
AGENT_INLINE struct site_entry *_Atomic *site_bucket(uintptr_t key, uint32_t tag)
{
	return &site_buckets[((uint32_t)key + tag * 73) % (1U << SITE_BUCKET_BITS)];
}

AGENT_INLINE struct site_entry *site_find(uintptr_t key, uint32_t tag)
{
	/* Acquire: pairs with site_add, which publishes the entry and all that follow it. */
	struct site_entry *entry =
		atomic_load_explicit(site_bucket(key, tag), memory_order_acquire);

	while (caa_likely(entry) && caa_unlikely(entry->key != key || entry->tag != tag))
		entry = entry->next;
	return entry;
}

/* NAME_NONE for no entry. */
AGENT_INLINE uint32_t site_value(const struct site_entry *entry)
{
	return caa_likely(entry) ? atomic_load_explicit(&entry->value, memory_order_relaxed)
				 : NAME_NONE;
}

/* Adds a copy of `size` bytes. NULL past the limit, which it logs. */
struct site_entry *site_add(const struct site_entry *entry, size_t size);

/* Adds a plain entry, unless the value is NAME_NONE. Returns the value. */
uint32_t site_remember(uintptr_t key, uint32_t tag, uint32_t value);
bool site_table_is_full(void);

/* A library has been unloaded, so its addresses may come to mean something else. */
void agent_sites_forget(void);
