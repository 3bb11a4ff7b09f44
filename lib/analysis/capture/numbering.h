/* Dense numbers for keys of two words, in the order of their first use. A zeroed one is empty. */
#pragma once

#include <stdbool.h>

#include "lib/base/map.h"

#define NUMBERING_RECENT_BITS 10

struct numbering {
	struct map map;
	/* A loop asks for the same few keys again and again. */
	struct recent_key {
		uint64_t key[2];
		uint32_t successor; /* 1 + the number, or 0 */
	} recent[1 << NUMBERING_RECENT_BITS];
};

static inline struct recent_key *recent_key_of(struct recent_key *recent, uint64_t a, uint64_t b)
{
	const uint64_t mixer = UINT64_C(0x9e3779b97f4a7c15);

	return &recent[((a ^ a >> 29) * mixer + (b ^ b >> 29)) * mixer >>
		       (64 - NUMBERING_RECENT_BITS)];
}

static inline bool recent_key_is(const struct recent_key *recent, uint64_t a, uint64_t b)
{
	return recent->successor && recent->key[0] == a && recent->key[1] == b;
}

/* A new key gets the count of those before it. */
static inline uint32_t number_of(struct numbering *numbering, uint64_t a, uint64_t b)
{
	struct recent_key *recent = recent_key_of(numbering->recent, a, b);

	if (!recent_key_is(recent, a, b)) {
		const uint64_t key[] = {a, b};
		uint32_t *successor =
			map_get(&numbering->map, key, sizeof(key), sizeof(*successor));

		if (!*successor)
			*successor = (uint32_t)numbering->map.count;
		*recent = (struct recent_key){{a, b}, *successor};
	}
	return recent->successor - 1;
}
