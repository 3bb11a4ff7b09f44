#include "lib/totals/histogram.h"

#include <string.h>
#include <sys/param.h>

#include "lib/base/memory.h"

#define BUCKETS ((64 - HISTOGRAM_OCTAVE_BITS + 1) << HISTOGRAM_OCTAVE_BITS)
#define SMALL_RUN 4

/* Returns the count of bucket `from`, having made room up to `to`. */
static uint64_t *cover(struct histogram *histogram, uint32_t from, uint32_t to)
{
	const uint32_t old_first = histogram->length ? histogram->first : from;
	const uint32_t first = MIN(from, old_first);
	const uint32_t length = MAX(to, old_first + histogram->length) - first;

	if (length != histogram->length) {
		uint64_t *counts = must_calloc(length, sizeof(*counts));

		if (histogram->length)
			memcpy(counts + (old_first - first), histogram->counts,
			       histogram->length * sizeof(*counts));
		if (histogram->bytes_tally)
			*histogram->bytes_tally += (length - histogram->length) * sizeof(*counts);
		free(histogram->counts);
		*histogram = (struct histogram){counts, first, length, histogram->bytes_tally};
	}
	return histogram->counts + (from - first);
}

void histogram_widen(struct histogram *histogram, uint32_t bucket)
{
	cover(histogram, bucket, bucket + 1);
}

void histogram_merge(struct histogram *into, const struct histogram *from)
{
	if (!from->length)
		return;

	uint64_t *counts = cover(into, from->first, from->first + from->length);

	for (uint32_t i = 0; i < from->length; i++)
		counts[i] += from->counts[i];
}

uint64_t histogram_value(const struct histogram *histogram, uint64_t nth)
{
	uint32_t i = 0;

	for (; i + 1 < histogram->length && nth > histogram->counts[i]; i++)
		nth -= histogram->counts[i];

	const uint32_t bucket = histogram->first + i, octave = bucket >> HISTOGRAM_OCTAVE_BITS;
	const uint32_t shift = octave ? octave - 1 : 0;

	return ((uint64_t)(bucket - (shift << HISTOGRAM_OCTAVE_BITS)) << shift) +
	       (UINT64_C(1) << shift >> 1);
}

void histogram_encode(const struct histogram *histogram, struct buffer *out)
{
	put_number(out, histogram->first);
	put_number(out, histogram->length);
	if (!histogram->length)
		return;

	uint8_t *const start =
		(uint8_t *)buffer_reserve(out, (size_t)histogram->length * VARINT_MAX_BYTES);
	uint8_t *at = start;

	for (const uint64_t *count = histogram->counts, *end = count + histogram->length;
	     count != end; count++)
		at = varint_write(at, *count);
	out->size += (size_t)(at - start);
}

/* Most counts take one byte, and are read SMALL_RUN at a time. */
static bool begins_with_small_run(const struct reader *in)
{
	uint32_t bytes;

	if (reader_left(in) < sizeof(bytes))
		return false;
	memcpy(&bytes, in->at, sizeof(bytes));
	return !(bytes & 0x80808080);
}

void histogram_decode(struct histogram *into, struct reader *in)
{
	const uint32_t first = (uint32_t)get_below(in, BUCKETS);
	const uint32_t length = (uint32_t)get_below(in, BUCKETS - first + 1);

	if (length > reader_left(in))
		reader_fail(in);
	if (!length || in->failed)
		return;

	uint64_t *counts = cover(into, first, first + length);
	struct reader rest = *in; /* which the compiler can keep in registers */

	for (const uint64_t *end = counts + length; counts != end;) {
		if (end - counts < SMALL_RUN || !begins_with_small_run(&rest)) {
			*counts++ += get_number(&rest);
			continue;
		}
#pragma GCC unroll 4
		for (int i = 0; i < SMALL_RUN; i++)
			*counts++ += *rest.at++;
	}
	*in = rest;
}

void histogram_skip(struct reader *in)
{
	get_number(in);

	const uint8_t *at;
	size_t left = get_count(in);

	for (at = in->at; left && at < in->end; at++)
		left -= *at < 0x80;
	in->at = at;
}

void histogram_free(struct histogram *histogram)
{
	if (histogram->bytes_tally)
		*histogram->bytes_tally -= histogram->length * sizeof(*histogram->counts);
	free(histogram->counts);
	*histogram = (struct histogram){.bytes_tally = histogram->bytes_tally};
}
