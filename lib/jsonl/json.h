/* Stored events as JSON Lines. */
#pragma once

#include "lib/store/store.h"

/* A piece of prepared text, within a writer's `prepared`. */
struct json_piece {
	uint32_t offset, size;
};

/* A zeroed writer is ready. */
struct json_writer {
	struct block_decoder decoder;
	int64_t last_ns;
	struct buffer prepared;
	struct json_piece openings[EVENT_TYPE_COUNT];
	struct json_piece keys[EVENT_TYPE_COUNT][EVENT_MAX_FIELDS];
	size_t fixed_size;	  /* of the above in `prepared`; the rest is this block's */
	struct json_piece *names; /* by index, each escaped on first use */
	/* Rank, pid, tid and API change seldom, so their text is kept. */
	struct json_piece source;
	const struct process_info *source_process;
	int32_t source_tid;
	enum api source_api;
};

/*
 * Appends the next lines from the reader, and stops soon after `out` holds `enough` bytes or a
 * block ends. Returns 1, 0 at the end, or -errno.
 */
int json_write(struct json_writer *writer, struct store_reader *reader, size_t enough,
	       struct buffer *out);

/* Whether the writer holds events of a block that the reader has already passed. */
static inline bool json_is_mid_block(const struct json_writer *writer)
{
	return writer->decoder.events_left > 0;
}

void json_writer_free(struct json_writer *writer);
