/* Durations in 32 buckets an octave, over only the span that has been seen. */
#pragma once

#include "lib/base/varint.h"

#define HISTOGRAM_OCTAVE_BITS 5

/* A zeroed histogram is empty. */
struct histogram {
	uint64_t *counts;
	uint32_t first, length;
	size_t *bytes_tally; /* is told as it grows; may be NULL */
};

static inline uint32_t histogram_bucket(uint64_t value)
{
	const uint32_t top_bit =
		63 - (uint32_t)__builtin_clzll(value | 1U << HISTOGRAM_OCTAVE_BITS);
	const uint32_t shift = top_bit - HISTOGRAM_OCTAVE_BITS;

	return (shift << HISTOGRAM_OCTAVE_BITS) + (uint32_t)(value >> shift);
}

void histogram_widen(struct histogram *histogram, uint32_t bucket);

static inline void histogram_add(struct histogram *histogram, uint32_t bucket, uint64_t count)
{
	if (bucket - histogram->first >= histogram->length)
		histogram_widen(histogram, bucket);
	histogram->counts[bucket - histogram->first] += count;
}

void histogram_merge(struct histogram *into, const struct histogram *from);

/* The middle of the bucket that holds the `nth` smallest value, from 1: within 1.6% of it. */
uint64_t histogram_value(const struct histogram *histogram, uint64_t nth);

void histogram_encode(const struct histogram *histogram, struct buffer *out);
void histogram_decode(struct histogram *into, struct reader *in);
void histogram_skip(struct reader *in);
void histogram_free(struct histogram *histogram);
