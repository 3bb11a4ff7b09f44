/*
 * Reading blocks of any format: as rows, by the block's own description, which shows also what a
 * later release added; or as events, which are the part of that which this release knows.
 */
#pragma once

#include <zstd.h>

#include "lib/store/block_layout.h"

struct block_decoder {
	struct block_description description;
	struct process_info *processes;
	size_t process_count;
	struct block_position *positions;
	size_t position_count;

	int error; /* why `events_left` cannot be read: -EBADMSG, -EPROTONOSUPPORT, or else 0 */
	uint32_t events_left;
	uint32_t passed_over; /* by block_next_event */

	/* The rest of the latest row. */
	const struct process_info *process;
	int64_t ts, dur;

	uint32_t version;
	int64_t shift_ns;
	uint64_t end_ns, span_ns, format_1_tid;
	struct reader rows, times;
	struct buffer raw;
	ZSTD_DCtx *zstd;
};

/* A zeroed decoder is ready. Returns `error`; no content can harm it. */
int block_open(struct block_decoder *decoder, const struct block_header *header,
	       const void *payload);

/* The layout that now holds the next row. NULL at the end, or once `error` is set. */
const struct block_layout *block_next_row(struct block_decoder *decoder);

/*
 * Returns 1 with the next event, whose pointers hold until the next block_open; 0 at the end; or
 * `error`. It passes over those with an unknown type, or an unknown choice that is not optional.
 * An unknown API becomes API_NONE. Choices, ranks and times are in range; other fields hold
 * whatever was recorded.
 */
int block_next_event(struct block_decoder *decoder, struct event *event);
void block_decoder_free(struct block_decoder *decoder);
