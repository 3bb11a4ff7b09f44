/* The times of a segment's blocks, kept for runs of them. The store's lock guards these. */
#pragma once

#include "lib/store/store.h"

/* A block, or events that cannot be read and are taken to lie at the end of the block before. */
struct block_span {
	struct store_cursor cursor; /* a reader at it gives that item next */
	int64_t first_ns, last_ns;  /* on the session's timeline */
	uint64_t event_count;
};

/* Blocks that follow each other, as one span. */
struct block_run {
	struct block_span span;
	uint32_t block_count;
	bool has_gap;
};

struct block_span span_of(struct store_cursor at, const struct block_header *header);

static inline uint64_t span_end(const struct block_span *span)
{
	return span->cursor.sequence + span->event_count;
}

static inline struct block_run *last_run(const struct segment *segment)
{
	return segment->run_count ? &segment->runs[segment->run_count - 1] : NULL;
}

/* It takes only what directly follows the runs so far. */
void runs_extend(struct segment *segment, struct block_span span, bool is_gap);
