/* Items in order of time, and a binary heap of them. A zeroed heap is empty. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "lib/base/memory.h"

struct timed {
	int64_t ts;
	uint64_t weight; /* at equal times the heavier comes first, and then the smaller value */
	uint64_t value;
};

static inline bool timed_precedes(const struct timed *a, const struct timed *b)
{
	if (a->ts != b->ts)
		return a->ts < b->ts;
	return a->weight != b->weight ? a->weight > b->weight : a->value < b->value;
}

struct heap {
	struct timed *items; /* the first is the earliest */
	size_t count, capacity;
};

static inline void heap_push(struct heap *heap, struct timed item)
{
	size_t at = heap->count++;

	if (at == heap->capacity) {
		heap->capacity = 2 * at + 1;
		heap->items = must_realloc(heap->items, heap->capacity, sizeof(item));
	}
	for (; at && timed_precedes(&item, &heap->items[(at - 1) / 2]); at = (at - 1) / 2)
		heap->items[at] = heap->items[(at - 1) / 2];
	heap->items[at] = item;
}

/* Whether `item` would be the earliest if it replaced the first. */
static inline bool heap_would_keep_first(const struct heap *heap, const struct timed *item)
{
	return (heap->count < 2 || item->ts < heap->items[1].ts) &&
	       (heap->count < 3 || item->ts < heap->items[2].ts);
}

static inline void heap_replace_first(struct heap *heap, struct timed item)
{
	struct timed *items = heap->items;
	size_t at = 0;

	for (size_t child; (child = 2 * at + 1) < heap->count; at = child) {
		child +=
			child + 1 < heap->count && timed_precedes(&items[child + 1], &items[child]);
		if (!timed_precedes(&items[child], &item))
			break;
		items[at] = items[child];
	}
	items[at] = item;
}

static inline void heap_remove_first(struct heap *heap)
{
	heap_replace_first(heap, heap->items[--heap->count]);
}
