/* Making blocks. */
#pragma once

#include <zstd.h>

#include "lib/store/block.h"

struct block_encoder {
	/* Times are noise and the rest repeats, so they compress better apart. */
	struct buffer rows, times;
	struct buffer names, processes, positions;
	uint32_t event_count, name_count, process_count, position_count;
	int64_t first_ns, last_ns;

	/* What the next event is coded against. */
	uint64_t process_key;
	int32_t process_rank;
	int64_t end_ns;
	struct event previous[EVENT_TYPE_COUNT];
	uint64_t used_columns[EVENT_TYPE_COUNT];

	uint32_t *numbers; /* by a name's pool index: its number in this block, or 0 */
	size_t number_count;
	uint32_t *used_names; /* the pool indexes to clear for the next block */
	uint32_t used_name_count;
	struct block_word {
		const char *text;
		uint32_t number;
	} * words; /* the schema's, among this block's names */
	uint32_t word_count;
	struct buffer raw;
	ZSTD_CCtx *zstd;
};

/* A zeroed encoder is ready. All the names that it is ever given must be from one pool. */
void block_add_event(struct block_encoder *encoder, const struct event *event);

void block_add_position(struct block_encoder *encoder, uint64_t process_key,
			const struct stream_position *position);

static inline bool block_is_full(const struct block_encoder *encoder)
{
	return encoder->rows.size + encoder->times.size + encoder->names.size >= BLOCK_TARGET_BYTES;
}

/* Replaces `out` with the block, header and all, and empties the encoder. */
void block_finish(struct block_encoder *encoder, uint64_t origin, uint64_t sequence,
		  struct buffer *out);
void block_encoder_free(struct block_encoder *encoder);
