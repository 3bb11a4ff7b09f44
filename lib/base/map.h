/*
 * A map from byte strings to values that it owns. Values never move, and `values` lists them in
 * the order they were added, unless the caller sorts it. A zeroed map is empty. Zero the padding
 * of a struct used as a key.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct map {
	void **values;
	size_t count;
	struct map_slot *slots;
	size_t slot_count;
};

void *map_find(const struct map *map, const void *key, size_t key_size);

/* Adds a key that is not there yet, with a zeroed value. */
void *map_add(struct map *map, const void *key, size_t key_size, size_t value_size)
	__attribute__((returns_nonnull));

/* map_find, or else map_add. */
void *map_get(struct map *map, const void *key, size_t key_size, size_t value_size)
	__attribute__((returns_nonnull));

/* The map's copy of a value's key, with a NUL after it. */
const void *map_key(const void *value);

/* About how much memory it holds, if each key and value take that much together. */
static inline size_t map_bytes(const struct map *map, size_t entry_bytes)
{
	return map->count * (entry_bytes + 4 * sizeof(void *)) +
	       map->slot_count * 2 * sizeof(void *);
}

void map_free(struct map *map);
