/* How many messages of each envelope a node's ranks have sent and received. Zeroed, it is empty. */
#pragma once

#include <stddef.h>

#include "lib/abi/event.h"

#define BALANCES_LIMIT (1U << 17)

enum side {
	SIDE_SENDER,
	SIDE_RECEIVER,
	SIDES
};

struct envelope_key {
	uint64_t comm;
	int32_t ranks[SIDES];
	int32_t tag;
};

struct balance {
	uint64_t comm;
	int32_t ranks[SIDES];
	int32_t tag;
	uint8_t datatypes[SIDES]; /* a bit for each enum datatype */
	bool is_used;
	/*
	 * Both start from the table's `origin`. So once an envelope has been forgotten, its
	 * messages never get the numbers of earlier ones.
	 */
	uint64_t counts[SIDES];
	const struct name *sites[SIDES]; /* of the latest */
};
#define BALANCE_COUNT_BITS 44

struct balances {
	struct balance *slots;
	size_t mask, used;
	uint64_t origin;
};

static inline size_t balances_home(const struct balances *balances, struct envelope_key key)
{
	const uint64_t ranks = (uint64_t)key.ranks[0] << 20 ^ (uint64_t)key.ranks[1];

	return (key.comm ^ ranks << 23 ^ (uint32_t)key.tag) * UINT64_C(0x9e3779b97f4a7c15) >> 40 &
	       balances->mask;
}

static inline bool balance_is_of(const struct balance *balance, struct envelope_key key)
{
	return balance->is_used && balance->comm == key.comm && balance->tag == key.tag &&
	       balance->ranks[0] == key.ranks[0] && balance->ranks[1] == key.ranks[1];
}

struct balance *balances_search(struct balances *balances, uint64_t comm, int32_t sender,
				int32_t receiver, int32_t tag);

/* Finds or adds one, which holds until the next call. NULL if too many do not cancel out. */
ALWAYS_INLINE struct balance *balances_get(struct balances *balances, struct envelope_key key)
{
	if (__builtin_expect(balances->slots != NULL, 1)) {
		struct balance *home = &balances->slots[balances_home(balances, key)];

		if (__builtin_expect(balance_is_of(home, key), 1))
			return home;
	}
	return balances_search(balances, key.comm, key.ranks[0], key.ranks[1], key.tag);
}

static inline uint64_t balance_count(const struct balance *balance, enum side side)
{
	return balance->counts[side] & ((UINT64_C(1) << BALANCE_COUNT_BITS) - 1);
}

void balances_free(struct balances *balances);
