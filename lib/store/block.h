/*
 * A block: a checksummed header and compressed, delta-coded events. It carries the names and
 * processes that its events mention, and describes their types and fields, so it can be read,
 * moved or lost alone. docs/store.md gives the format.
 */
#pragma once

#include "lib/abi/event.h"
#include "lib/abi/limits.h"
#include "lib/base/varint.h"

/* Of all that a session stores. A new API, type, field, choice or flag does not raise it. */
#define STORE_VERSION 2
#define BLOCK_MAGIC "GTBK"
#define BLOCK_HEADER_BYTES 88
/* Writers end a block soon after it passes the first, and readers refuse one above the second. */
#define BLOCK_TARGET_BYTES (512 * KIB)
#define BLOCK_MAX_BYTES (16 * MIB)

/* Its layout is the same in every version, so any release can keep and pass on any block. */
struct block_header {
	uint32_t version; /* of the payload; only block_finish chooses it */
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

static inline bool block_is_newer(const struct block_header *header)
{
	return header->version > STORE_VERSION;
}

void block_header_write(void *bytes, const struct block_header *header);

/* Returns 0, -EBADMSG for damage, or -EPROTONOSUPPORT if a newer version passes our limits. */
int block_header_read(const void *bytes, struct block_header *header);

bool block_payload_is_whole(const struct block_header *header, const void *payload);

/* Moves a whole block, header and all, from untrusted bytes to `block`. Returns 0 or -errno. */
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

/* A block sees an event as a row of columns: these, then its fields, its site and its flags. */
enum column_place {
	COLUMN_TID,
	COLUMN_API,
	COLUMN_NAME,
	COLUMN_FIRST_FIELD
};

enum site_column {
	SITE_COLUMN,
	FUNCTION_COLUMN,
	SITE_COLUMNS
};
static const struct field_schema site_schemas[SITE_COLUMNS] = {
	{.key = "site", .kind = FIELD_TEXT, .optional = true},
	{.key = "function", .kind = FIELD_TEXT, .optional = true}};
/* The most columns of one type that are not flags. */
#define VALUE_COLUMNS (COLUMN_FIRST_FIELD + EVENT_MAX_FIELDS + SITE_COLUMNS)

/* Stored on disk: append, never reorder. A later kind's value must be one number. */
enum column_kind {
	COLUMN_INTEGER,
	COLUMN_REAL,
	COLUMN_HEX,
	COLUMN_ORDINAL,
	COLUMN_TEXT, /* a choice too */
	COLUMN_FLAG,
	COLUMN_UNKNOWN
};

static inline enum column_kind column_kind_of(enum field_kind kind)
{
	if (kind == FIELD_TEXT || kind == FIELD_CHOICE)
		return COLUMN_TEXT;
	if (kind == FIELD_ORDINAL)
		return COLUMN_ORDINAL;
	return kind == FIELD_REAL ? COLUMN_REAL : kind == FIELD_HEX ? COLUMN_HEX : COLUMN_INTEGER;
}

#define BLOCK_MAX_COLUMNS 64
#define BLOCK_MAX_KEY_BYTES 32
/* An event's first byte is its type's code. This one says that another process's events follow. */
#define CODE_PROCESS 255
/*
 * This one, before a span's code, says that it has no times of its own: it ends with the previous
 * event and is as long as the previous span. So it is with a wait and the messages that it ends.
 */
#define CODE_SAME_SPAN 254

_Static_assert(VALUE_COLUMNS + EVENT_FLAG_COUNT <= BLOCK_MAX_COLUMNS,
	       "each column needs a bit in the mask of changes");
_Static_assert(EVENT_TYPE_COUNT <= CODE_SAME_SPAN, "each type needs a code");
