#include "lib/store/name_pool.h"

#include <string.h>

#include "lib/abi/page.h"

const struct name name_empty = {"", 0, NAME_NONE};
const struct name name_overflow = {NAME_OVERFLOW_TEXT, sizeof(NAME_OVERFLOW_TEXT) - 1,
				   NAME_OVERFLOW};

#define SHARES 16

/* A new name may fill `shares` of the SHARES of the pool. */
static const struct name *add(struct name_pool *pool, const char *text, size_t length,
			      size_t shares)
{
	length = length ? strnlen(text, length) : 0;
	if (!length)
		return &name_empty;
	if (length == name_overflow.length && !memcmp(text, name_overflow.text, length))
		return &name_overflow;

	struct name *name = map_find(&pool->map, text, length);

	if (name)
		return name;
	if (pool->map.count >= LIMIT_NAMES / SHARES * shares ||
	    pool->bytes + length > LIMIT_SESSION_NAME_BYTES / SHARES * shares) {
		pool->refused++;
		return &name_overflow;
	}
	const uint32_t index = NAME_FIRST + (uint32_t)pool->map.count;

	name = map_add(&pool->map, text, length, sizeof(*name));
	*name = (struct name){map_key(name), (uint32_t)length, index};
	pool->bytes += length;
	return name;
}

const struct name *name_pool_add(struct name_pool *pool, const char *text, size_t length)
{
	return add(pool, text, length, SHARES);
}

const struct name *name_pool_program_text(struct name_pool *pool, const char *text)
{
	return add(pool, text, strlen(text), SHARES - 1);
}

const struct name *name_pool_text(struct name_pool *pool, const char *text)
{
	return name_pool_add(pool, text, strlen(text));
}

const struct name *name_pool_copy(struct name_pool *pool, const struct name *name)
{
	return name ? name_pool_add(pool, name->text, name->length) : &name_empty;
}

void name_pool_free(struct name_pool *pool)
{
	map_free(&pool->map);
	*pool = (struct name_pool){0};
}
