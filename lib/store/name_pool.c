#include "lib/store/name_pool.h"

#include <ctype.h>
#include <string.h>

#include "lib/abi/page.h"
#include "lib/base/buffer.h"

const struct name name_empty = {"", 0, NAME_NONE};
const struct name name_overflow = {NAME_OVERFLOW_TEXT, sizeof(NAME_OVERFLOW_TEXT) - 1,
				   NAME_OVERFLOW};

#define SHARES 16
#define HEX_DIGITS "0123456789abcdefABCDEF"
#define SHORTEST_HASH 4

static bool has_room(const struct name_pool *pool, size_t length, size_t shares)
{
	return pool->map.count < LIMIT_NAMES / SHARES * shares &&
	       pool->bytes + length <= LIMIT_SESSION_NAME_BYTES / SHARES * shares;
}

/* A new name may fill `shares` of the SHARES. The last of those is kept for runtimes' functions. */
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
	if (!has_room(pool, length, shares - 1) &&
	    (!has_room(pool, length, shares) || name_is_numbered(text, length))) {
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

/* It may fill so many eighths of the budget. */
static const struct name *add_made_up(struct name_pool *pool, enum made_up kind, const char *text,
				      size_t eighths)
{
	const size_t length = strlen(text), count = pool->map.count;

	if (length && (pool->made_up[kind].count >= LIMIT_MADE_UP_NAMES / 8 * eighths ||
		       pool->made_up[kind].bytes >= LIMIT_MADE_UP_BYTES / 8 * eighths ||
		       !has_room(pool, length, SHARES - 2)))
		return map_find(&pool->map, text, length);

	const struct name *name = add(pool, text, length, SHARES);

	if (pool->map.count > count) {
		pool->made_up[kind].count++;
		pool->made_up[kind].bytes += length;
	}
	return name;
}

const struct name *name_pool_within(struct name_pool *pool, enum made_up kind, const char *text)
{
	return add_made_up(pool, kind, text, 8);
}

/* The length of the number that begins there: decimal digits, or a whole word in hex. */
static size_t number_at(const char *at, bool begins_word)
{
	const size_t prefix = at[0] == '0' && at[1] == 'x' ? 2 : 0;
	const size_t hex = begins_word ? prefix + strspn(at + prefix, HEX_DIGITS) : 0;

	if (hex >= SHORTEST_HASH && !isalnum((unsigned char)at[hex]) &&
	    strcspn(at, "0123456789") < hex)
		return hex;
	return strspn(at, "0123456789");
}

const struct name *name_pool_folded(struct name_pool *pool, enum made_up kind, const char *text)
{
	const bool is_numbered = name_is_numbered(text, strlen(text));
	SCOPED_BUFFER folded = {0};

	for (const char *at = text; is_numbered && *at;) {
		const size_t length = number_at(at, at == text || !isalnum((unsigned char)at[-1]));

		buffer_append(&folded, length ? "#" : at, 1);
		at += length ?: 1;
	}

	const struct name *name =
		add_made_up(pool, kind, is_numbered ? buffer_text(&folded) : text, 9);

	pool->has_folded |= is_numbered;
	pool->refused += !name;
	return name ?: &name_overflow;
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
