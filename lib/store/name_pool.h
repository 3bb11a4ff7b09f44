/* Interned names: equal text is one pointer. A zeroed pool is empty. */
#pragma once

#include "lib/abi/event.h"
#include "lib/abi/page.h"
#include "lib/base/map.h"

struct name_pool {
	struct map map;
	size_t bytes;
	uint64_t quoted_bytes; /* of the names in stored forms that it has read, at each mention */
	uint64_t refused;      /* names that came when it was full */
};

/* These two belong to every pool, at indexes 0 and 1. */
extern const struct name name_empty;
extern const struct name name_overflow;

static inline const struct name *name_or_empty(const struct name *name)
{
	return name ? name : &name_empty;
}

/* Text ends at its first NUL. Past the limits a new name gives name_overflow. */
const struct name *name_pool_add(struct name_pool *pool, const char *text, size_t length);
const struct name *name_pool_text(struct name_pool *pool, const char *text);

/* Leaves room for the daemon's own names, such as `stop` and `unseen`, which carry meaning. */
const struct name *name_pool_program_text(struct name_pool *pool, const char *text);

/* This pool's equal of a name from elsewhere. NULL gives the empty one. */
const struct name *name_pool_copy(struct name_pool *pool, const struct name *name);

/* The name with that index, or the empty one. */
static inline const struct name *name_pool_at(const struct name_pool *pool, uint64_t index)
{
	if (index - NAME_FIRST < pool->map.count)
		return pool->map.values[index - NAME_FIRST];
	return index == name_overflow.index ? &name_overflow : &name_empty;
}

void name_pool_free(struct name_pool *pool);
