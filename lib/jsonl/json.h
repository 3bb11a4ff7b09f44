/* Stored events as JSON Lines. It goes by each block's own description, not by our schema. */
#pragma once

#include "lib/base/roster.h"
#include "lib/store/store.h"

/* A piece of prepared text, within a writer's `prepared`. */
struct json_piece {
	uint32_t offset, size;
};

struct json_layout {
	struct json_piece opening;
	struct block_column *member; /* that of its member_field, or NULL */
	unsigned count;
	struct json_field {
		const struct block_column *column;
		struct json_piece key;
		bool optional, ends_array;
	} fields[BLOCK_MAX_COLUMNS];
};

/* A zeroed writer is ready. */
struct json_writer {
	struct block_decoder decoder;
	int64_t last_ns;	     /* the reader's `reached_ns`, which must outlast it */
	struct roster_reader roster; /* its owner frees its `answers` now and then */
	/* With this, it leaves out the events that begin before `from_ns`, or from `to_ns` on. */
	bool has_window;
	int64_t from_ns, to_ns;
	bool is_in_gap; /* whose event it never leaves out */
	/* Text that is made once for each block. */
	struct buffer prepared;
	struct json_layout *layouts; /* in the order of the block's */
	struct json_piece *names;    /* by index, each escaped on first use */
	/* Rank, pid, tid and API change seldom, so their text is kept. */
	struct json_piece source;
	const struct process_info *source_process;
	int32_t source_tid;
	const struct name *source_api;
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
