#include "lib/base/map.h"

#include <string.h>
#include <sys/auxv.h>

#include "lib/abi/hash.h"
#include "lib/base/memory.h"

struct map_entry {
	uint32_t key_size;
	uint32_t value_size;
	uint64_t value[]; /* and then the key */
};

struct map_slot {
	uint64_t hash;
	struct map_entry *entry;
};

static uint64_t seed;

/* Keys come from traced programs, which must not be able to choose collisions. */
__attribute__((constructor)) static void choose_seed(void)
{
	const void *random_bytes = (const void *)getauxval(AT_RANDOM);

	if (random_bytes)
		seed = hash_bytes(random_bytes, 16, 0);
}

static struct map_entry *entry_of(const void *value)
{
	return (struct map_entry *)((uintptr_t)value - offsetof(struct map_entry, value));
}

const void *map_key(const void *value)
{
	return (const char *)value + entry_of(value)->value_size;
}

void *map_find(const struct map *map, const void *key, size_t key_size)
{
	if (!map->count)
		return NULL;

	const uint64_t hash = hash_quickly(key, key_size, seed);

	for (size_t at = hash;; at++) {
		const struct map_slot *slot = &map->slots[at & (map->slot_count - 1)];

		if (!slot->entry)
			return NULL;
		if (slot->hash == hash && slot->entry->key_size == key_size &&
		    !memcmp(map_key(slot->entry->value), key, key_size))
			return slot->entry->value;
	}
}

static void place(struct map *map, struct map_slot slot)
{
	size_t at = slot.hash & (map->slot_count - 1);

	while (map->slots[at].entry)
		at = (at + 1) & (map->slot_count - 1);
	map->slots[at] = slot;
}

static void grow(struct map *map)
{
	struct map_slot *old = map->slots;
	const size_t old_count = map->slot_count;

	map->slot_count = old_count ? 2 * old_count : 16;
	map->slots = must_calloc(map->slot_count, sizeof(*map->slots));
	for (size_t i = 0; i < old_count; i++)
		if (old[i].entry)
			place(map, old[i]);
	free(old);
}

void *map_add(struct map *map, const void *key, size_t key_size, size_t value_size)
{
	const size_t aligned_size = (value_size + 7) & ~(size_t)7;
	struct map_entry *entry = must_calloc(1, sizeof(*entry) + aligned_size + key_size + 1);

	entry->key_size = (uint32_t)key_size;
	entry->value_size = (uint32_t)aligned_size;
	memcpy((char *)entry->value + aligned_size, key, key_size);
	if (4 * map->count >= 3 * map->slot_count)
		grow(map);
	place(map, (struct map_slot){hash_quickly(key, key_size, seed), entry});
	*ARRAY_PUSH(map->values, map->count) = entry->value;
	return entry->value;
}

void *map_get(struct map *map, const void *key, size_t key_size, size_t value_size)
{
	void *value = map_find(map, key, key_size);

	return value ? value : map_add(map, key, key_size, value_size);
}

void map_free(struct map *map)
{
	for (size_t i = 0; i < map->count; i++)
		free(entry_of(map->values[i]));
	free(map->values);
	free(map->slots);
	*map = (struct map){0};
}
