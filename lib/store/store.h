/*
 * A session's blocks: an append-only run of segment files, of which the oldest may be trimmed.
 * One thread at a time may append or trim; any number may read meanwhile.
 */
#pragma once

#include <pthread.h>

#include "lib/base/failure.h"
#include "lib/store/block_decode.h"

#define SEGMENT_BYTES (64 * MIB)

struct store;

struct segment {
	uint64_t first_sequence; /* it names the file */
	/* The store's lock guards the rest. */
	uint64_t size;
	uint64_t end_sequence;
	int64_t began_ns, written_ns; /* CLOCK_REALTIME of the first and the last append */
	unsigned references;
	bool is_trimmed;
	struct json_cache *json;
	struct block_run *runs;
	size_t run_count;
};

/* A place between two blocks. */
struct store_cursor {
	uint64_t segment; /* its first_sequence */
	uint64_t offset;
	uint64_t sequence;
};

/* Told once of each run of events that cannot be read, on the thread that finds it. */
typedef void store_damage_fn(void *context, const char *text);

/*
 * Opens the store in the folder at `path`, and cuts off a torn last block. `known_end` is where a
 * checkpoint says it reached, or zeroed; only what follows is scanned.
 */
int store_open(struct store **opened, const char *path, const struct store_cursor *known_end,
	       store_damage_fn *on_damage, void *context, struct failure *why);
void store_close(struct store *store);

/* `block` is a header and a payload; its sequence is set here. On failure nothing is added. */
int store_append(struct store *store, struct buffer *block);

/*
 * Has the filesystem set so many bytes aside for the next appends, which then cannot fail for want
 * of space, even under another daemon. Returns 0, -ENOSPC, or -ENOENT if the folder is gone.
 */
int store_reserve(struct store *store, uint64_t bytes);

/* Makes the next append start a new segment, if the disk has room for one. */
void store_end_segment(struct store *store);

/* Gives back what was set aside. */
void store_finish(struct store *store);

/* Waits until the appended blocks are on the disk. */
int store_sync(struct store *store);

struct store_totals {
	uint64_t bytes;
	uint64_t first_sequence; /* the events before it were trimmed */
	struct store_cursor end;
	uint64_t damaged_events; /* these two count what readers have met so far */
	uint64_t newer_events;
};
struct store_totals store_totals(struct store *store);

/* The store as it was at one moment. It keeps its segments from being deleted. */
struct store_snapshot {
	struct store *store;
	struct snapshot_segment {
		struct segment *segment;
		uint64_t size;
		uint64_t end_sequence;
	} * segments;
	size_t count;
};

/* Takes the segments from the one that holds `from_sequence`, and at most `most` of them. */
void store_snapshot(struct store *store, uint64_t from_sequence, size_t most,
		    struct store_snapshot *snapshot);
void store_snapshot_free(struct store_snapshot *snapshot);

/* Where a snapshot begins. */
struct store_cursor store_snapshot_start(const struct store_snapshot *snapshot);

/*
 * Appends the bytes of a snapshot's segment that end at `*end`, up to `most` of them, and moves
 * that back. Unchecked, so quick. Returns 0 or -errno.
 */
int store_copy_backwards(const struct store_snapshot *snapshot, size_t segment, uint64_t *end,
			 size_t most, struct buffer *out);

enum store_item {
	STORE_END,
	STORE_BLOCK,   /* in `header` and `payload`, with its checksums right */
	STORE_SKIPPED, /* in `header` alone, as `wants` refused it */
	STORE_DAMAGED, /* `missing` events cannot be read here */
	STORE_TRIMMED, /* `missing` events were trimmed before the cursor reached them */
	STORE_NEWER,   /* `missing` events are a later release's; only from store_decode_next */
	STORE_FULL,    /* only for store_gap_block: the disk had no room for them */
};

/* Reads a snapshot's blocks in order. Copy `cursor` to come back to a block, and assign it. */
struct store_reader {
	const struct store_snapshot *snapshot;
	struct store_cursor cursor;
	struct block_header header;
	struct buffer payload;
	/* May be set: the payload of a block that it refuses is neither read nor checked. */
	bool (*wants)(const void *context, const struct block_header *header);
	const void *context;
	bool has_skipped;
	int fd;
	uint64_t fd_segment;

	/* Set by store_decode_next. */
	int64_t reached_ns; /* the end of the latest block, which is the time of the next gap */
	uint64_t missing;   /* how many events the latest gap stands for */
};

void store_reader_open(struct store_reader *reader, const struct store_snapshot *snapshot,
		       struct store_cursor from);

/* Returns an enum store_item, or -errno. */
int store_read(struct store_reader *reader, uint64_t *missing);
void store_reader_close(struct store_reader *reader);

/*
 * How every reader of events walks the store: it opens the next block in `decoder`, unless it is
 * skipped, and the caller reads that to its end. Whatever is missing comes as a gap, which is a
 * block of one `lost` event; so does what the decoder could not read, or passed over, in the block
 * before. Returns an enum store_item, or -errno.
 */
int store_decode_next(struct store_reader *reader, struct block_decoder *decoder);

/* The name of a gap's event. */
const char *store_gap_name(enum store_item item);

/* Replaces `out` with a gap, at `after_ns`. Its event takes the last place of those missing. */
void store_gap_block(enum store_item item, uint64_t missing, int64_t after_ns, uint64_t origin,
		     uint64_t end_sequence, struct buffer *out);
