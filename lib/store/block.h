/*
 * A block: a checksummed header and compressed, delta-coded events. It carries the names
 * and processes that its events mention, so it can be read, moved or lost alone.
 * docs/store.md gives the format.
 */
#pragma once

#include <zstd.h>

#include "lib/abi/limits.h"
#include "lib/base/varint.h"
#include "lib/store/event_loop.h"

#define STORE_VERSION 1
#define BLOCK_MAGIC "GTBK"
#define BLOCK_HEADER_BYTES 88
/* Writers end a block soon after it passes the first, and readers refuse one above the second. */
#define BLOCK_TARGET_BYTES (512 * KIB)
#define BLOCK_MAX_BYTES (16 * MIB)

struct block_header {
	uint32_t payload_size;
	uint32_t raw_size;
	uint32_t event_count;
	uint32_t flags;
	uint64_t sequence;	  /* how many events the store had taken before this block */
	uint64_t origin;	  /* the session, on its node, that recorded it */
	uint64_t origin_sequence; /* its `sequence` there */
	int64_t first_ns;	  /* the earliest start and the latest end, before the shift */
	int64_t last_ns;
	int64_t shift_ns; /* added to every time: puts another node's block on this timeline */
	uint64_t payload_checksum;
};

/* The block came from another node or an archive, whose totals are kept apart. */
#define BLOCK_IMPORTED 1U

void block_header_write(void *bytes, const struct block_header *header);

/* Returns 0, -EBADMSG for damage, or -EPROTONOSUPPORT for a newer version. */
int block_header_read(const void *bytes, struct block_header *header);

bool block_payload_is_whole(const struct block_header *header, const void *payload);

/* Moves a whole block, header and all, from untrusted bytes to `block`. Returns 0 or -EBADMSG. */
int block_take(struct reader *in, struct block_header *header, struct buffer *block);

/* How far a ring had been drained once a block was stored. It makes a rejoin exact. */
struct stream_position {
	uint32_t stream; /* a thread's slot, or PROCESS_STREAM */
	uint32_t generation;
	uint64_t words;
	uint64_t lost;
};
#define PROCESS_STREAM LIMIT_THREADS

struct block_position {
	uint64_t process_key;
	struct stream_position position;
};

void block_position_write(struct buffer *out, uint64_t process_key,
			  const struct stream_position *position);
struct block_position block_position_read(struct reader *in);

/* What each event is coded against. */
struct codec_state {
	uint64_t end_ns;
	uint64_t tid;
	uint64_t field[EVENT_TYPE_COUNT][EVENT_MAX_FIELDS];
};

/* In the place of an event's first byte: the events that follow are from another process. */
#define CODE_PROCESS 31
#define CODE_FLAG_SHIFT 5

struct block_encoder {
	/* Times are noise and the rest repeats, so they compress better apart. */
	struct buffer shapes, times;
	struct buffer names, processes, positions;
	uint32_t event_count, name_count, process_count, position_count;
	int64_t first_ns, last_ns;
	uint64_t process_key;
	int32_t process_rank;
	struct codec_state state;
	uint32_t *block_index; /* by a name's pool index: its index here, plus one */
	size_t block_index_count;
	uint32_t *used_names; /* the pool indexes to clear for the next block */
	struct buffer raw;
	ZSTD_CCtx *zstd;
};

/* A zeroed encoder is ready. All the names that it is ever given must be from one pool. */
void block_add_event(struct block_encoder *encoder, const struct event *event);

/* The same, faster, for events of one process. */
void block_add_events(struct block_encoder *encoder, const struct event *events, size_t count);
void block_add_loop(struct block_encoder *encoder, const struct event_loop *loop);

void block_add_position(struct block_encoder *encoder, uint64_t process_key,
			const struct stream_position *position);

static inline bool block_is_full(const struct block_encoder *encoder)
{
	return encoder->shapes.size + encoder->times.size + encoder->names.size >=
	       BLOCK_TARGET_BYTES;
}

/* Replaces `out` with the block, header and all, and empties the encoder. */
void block_finish(struct block_encoder *encoder, uint64_t origin, uint64_t sequence,
		  struct buffer *out);
void block_encoder_free(struct block_encoder *encoder);

struct block_decoder {
	struct name *names; /* a name's `index` is its place here */
	size_t name_count;
	struct process_info *processes;
	size_t process_count;
	struct block_position *positions;
	size_t position_count;

	struct reader shapes, times;
	uint8_t field_counts[CODE_PROCESS]; /* by type, as written; a later release may add some */
	uint16_t checked_fields[EVENT_TYPE_COUNT]; /* a bit for each choice and text */
	uint32_t span_types;
	uint32_t events_left;
	int64_t shift_ns;
	const struct process_info *process;
	struct codec_state state;
	struct buffer raw;
	ZSTD_DCtx *zstd;
};

/* A zeroed decoder is ready. Returns 0 or -EBADMSG; no content can harm it. */
int block_open(struct block_decoder *decoder, const struct block_header *header,
	       const void *payload);

/*
 * Returns 1 with the next event, whose pointers hold until the next block_open; 0 at the end; or
 * -EBADMSG, and then `events_left` could not be read. Types, APIs, choices, ranks and times are in
 * range; other fields hold whatever was recorded.
 */
int block_next_event(struct block_decoder *decoder, struct event *event);
void block_decoder_free(struct block_decoder *decoder);
