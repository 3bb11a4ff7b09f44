/* A list of ranks as users type it: 0,2,8-15 or *. It is plain data, fit for shared memory. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define RANK_SET_RANGES 64

struct rank_set {
	uint32_t count; /* 0 means every rank */
	struct {
		int32_t first, last;
	} ranges[RANK_SET_RANGES];
};

static inline bool rank_set_has(const struct rank_set *set, int32_t rank)
{
	for (uint32_t i = 0; i < set->count && i < RANK_SET_RANGES; i++)
		if (rank >= set->ranges[i].first && rank <= set->ranges[i].last)
			return true;
	return set->count == 0;
}
