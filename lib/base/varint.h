/* LEB128 numbers and counted bytes, from which every stored format is built. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "lib/base/buffer.h"

#define VARINT_MAX_BYTES 10

/* Makes a difference of either sign small. */
static inline uint64_t zigzag(uint64_t difference)
{
	return difference << 1 ^ (0 - (difference >> 63));
}

static inline uint64_t unzigzag(uint64_t coded)
{
	return coded >> 1 ^ (0 - (coded & 1));
}

static inline uint8_t *varint_write(uint8_t *at, uint64_t value)
{
	for (; value >= 0x80; value >>= 7)
		*at++ = (uint8_t)(value | 0x80);
	*at++ = (uint8_t)value;
	return at;
}

static inline void put_number(struct buffer *out, uint64_t value)
{
	uint8_t *at = (uint8_t *)buffer_reserve(out, VARINT_MAX_BYTES);

	out->size += (size_t)(varint_write(at, value) - at);
}

static inline void put_signed(struct buffer *out, int64_t value)
{
	put_number(out, zigzag((uint64_t)value));
}

static inline void put_bytes(struct buffer *out, const void *bytes, size_t size)
{
	put_number(out, size);
	buffer_append(out, bytes, size);
}

/* Untrusted bytes. Past their end every read gives 0 and sets `failed`: check it once, after. */
struct reader {
	const uint8_t *at, *end;
	bool failed;
};

static inline struct reader reader_of(const void *bytes, size_t size)
{
	const uint8_t *at = size ? bytes : (const void *)"";

	return (struct reader){at, at + size, false};
}

static inline size_t reader_left(const struct reader *in)
{
	return (size_t)(in->end - in->at);
}

static inline uint64_t reader_fail(struct reader *in)
{
	in->at = in->end;
	in->failed = true;
	return 0;
}

static inline uint64_t get_number(struct reader *in)
{
	if (__builtin_expect(in->at < in->end && *in->at < 0x80, 1))
		return *in->at++;
	/* Most of the others are times, of two or three bytes. */
	if (reader_left(in) >= 3 && (in->at[1] & in->at[2]) < 0x80) {
		const uint8_t *at = in->at;
		const uint64_t is_long = at[1] >> 7;

		in->at += 2 + is_long;
		return (at[0] & 0x7fU) | (at[1] & 0x7fU) << 7 | (uint64_t)at[2] * is_long << 14;
	}

	uint64_t value = 0;

	for (unsigned shift = 0; shift < 64 && in->at < in->end; shift += 7) {
		const uint8_t byte = *in->at++;

		value |= (uint64_t)(byte & 0x7f) << shift;
		if (byte < 0x80)
			return value;
	}
	return reader_fail(in);
}

static inline int64_t get_signed(struct reader *in)
{
	return (int64_t)unzigzag(get_number(in));
}

static inline uint64_t get_below(struct reader *in, uint64_t limit)
{
	const uint64_t value = get_number(in);

	return value < limit ? value : reader_fail(in);
}

static inline int64_t get_between(struct reader *in, int64_t least, int64_t most)
{
	const int64_t value = get_signed(in);

	return value >= least && value <= most ? value : (int64_t)reader_fail(in);
}

/* A count of items that follow, each of at least a byte. */
static inline size_t get_count(struct reader *in)
{
	const uint64_t count = get_number(in);

	return count <= reader_left(in) ? count : reader_fail(in);
}

static inline struct reader get_bytes(struct reader *in)
{
	const size_t size = get_count(in);
	const struct reader bytes = {in->at, in->at + size, in->failed};

	in->at += size;
	return bytes;
}
