/* Interned names: equal text is one pointer. A zeroed pool is empty. */
#pragma once

#include "lib/abi/event.h"
#include "lib/abi/page.h"
#include "lib/base/map.h"

/* Text that programs can make up without end. Each kind has a budget, to leave room for the rest.
 */
enum made_up {
	MADE_UP_LABEL, /* of a mark, a range or a counter */
	MADE_UP_COMMAND,
	MADE_UP_KINDS
};

static inline bool has_label(enum event_type type)
{
	return type == EVENT_MARK || type == EVENT_RANGE || type == EVENT_COUNTER;
}

struct name_pool {
	struct map map;
	size_t bytes;
	uint64_t quoted_bytes; /* of the names in stored forms that it has read, at each mention */
	uint64_t refused;      /* names that came when it was full */
	struct {
		size_t count, bytes;
	} made_up[MADE_UP_KINDS];
	bool has_folded;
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

/* NULL if it is new, and its kind's budget is spent. */
const struct name *name_pool_within(struct name_pool *pool, enum made_up kind, const char *text);

/* What stands for the text and its like: `step #` for `step 1000`, and in the end name_overflow. */
const struct name *name_pool_folded(struct name_pool *pool, enum made_up kind, const char *text);

static inline const struct name *name_pool_made_up(struct name_pool *pool, enum made_up kind,
						   const char *text)
{
	return name_pool_within(pool, kind, text) ?: name_pool_folded(pool, kind, text);
}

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
