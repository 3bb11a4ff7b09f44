#include "lib/totals/histogram.h"

#include <string.h>

#include "lib/base/memory.h"

#define BUCKETS ((64 - HISTOGRAM_OCTAVE_BITS + 1) << HISTOGRAM_OCTAVE_BITS)

void histogram_widen(struct histogram *histogram, uint32_t bucket)
{
	const uint32_t old_first = histogram->length ? histogram->first : bucket;
	const uint32_t old_end = old_first + histogram->length;
	const uint32_t first = bucket < old_first ? bucket : old_first;
	const uint32_t end = bucket >= old_end ? bucket + 1 : old_end;
	uint64_t *counts = must_calloc(end - first, sizeof(*counts));

	if (histogram->length)
		memcpy(counts + (old_first - first), histogram->counts,
		       histogram->length * sizeof(*counts));
	free(histogram->counts);
	*histogram = (struct histogram){counts, first, end - first};
}

void histogram_merge(struct histogram *into, const struct histogram *from)
{
	if (!from->length)
		return;
	histogram_add(into, from->first + from->length - 1, 0);
	histogram_add(into, from->first, 0);

	uint64_t *counts = into->counts + (from->first - into->first);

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
	for (uint32_t i = 0; i < histogram->length; i++)
		put_number(out, histogram->counts[i]);
}

void histogram_decode(struct histogram *into, struct reader *in)
{
	const uint32_t first = (uint32_t)get_below(in, BUCKETS);
	const uint32_t length = (uint32_t)get_below(in, BUCKETS - first + 1);

	if (length > reader_left(in))
		reader_fail(in);
	if (!length || in->failed)
		return;
	histogram_add(into, first + length - 1, 0);
	histogram_add(into, first, 0);

	uint64_t *counts = into->counts + (first - into->first);

	for (uint32_t i = 0; i < length; i++)
		counts[i] += get_number(in);
}

void histogram_free(struct histogram *histogram)
{
	free(histogram->counts);
	*histogram = (struct histogram){0};
}
