/* A session's running totals: all that the tables and graphs show, whatever has been trimmed. */
#pragma once

#include "lib/ctl/window.h"
#include "lib/steps/pace.h"
#include "lib/store/block_decode.h"
#include "lib/store/name_pool.h"
#include "lib/totals/attribution.h"
#include "lib/totals/comms.h"
#include "lib/totals/histogram.h"
#include "lib/totals/process_state.h"

/* Stored on disk: append, never reorder. The comments say what a key's `detail` is. */
enum summary_table {
	TABLE_KERNELS,
	TABLE_CALLS,
	TABLE_RANGES,
	TABLE_COPIES,	   /* the kind */
	TABLE_MESSAGES,	   /* the destination */
	TABLE_COLLECTIVES, /* the communicator */
	TABLE_FAULTS,	   /* the peer, or FAULT_ROW_* */
	TABLE_SITES,	   /* the site's index among the summary's names; it has no histogram */
	TABLE_COUNT
};
#define FAULT_ROW_FAILED (-1)
#define FAULT_ROW_KERNEL (-2)

/* What to encode. The event counts always are. */
#define PART_TABLE(table) (1U << (table))
enum summary_part {
	PART_PROCESSES = 1 << 16,
	PART_RETIRED = 1 << 17, /* format 1 kept who reached collectives last */
	PART_POSITIONS = 1 << 18,
	PART_ROSTER = 1 << 19,
	PART_PLACED_SENDS = 1 << 20,
	PART_MEMBERS = 1 << 21,
	PART_STEPS = 1 << 22,
	PART_COUNTERS = 1 << 23,
	PART_DEVICES = 1 << 25, /* lib/client/relay.h has 24 */
	PARTS_ALL = (1 << 24) - 1 - PART_RETIRED + PART_DEVICES,
	/* For merging: a table gets one row for all ranks, which is far cheaper for thousands. */
	PART_RANKS_TOGETHER = 1 << 26,
};
/* An empty section, by which a checkpoint says that none of its processes runs. */
#define PART_AT_REST (1U << 30)

#define ALL_RANKS (-1)

struct row_key {
	const struct name *name;
	int64_t detail;
	int32_t rank;
	uint16_t api;
	uint16_t table;
};

struct row {
	struct row_key key;
	uint64_t count, total_ns, min_ns, max_ns, bytes;
	struct histogram histogram; /* empty while every duration has been the same */
	uint64_t rank_count;	    /* of those that PART_RANKS_TOGETHER put in it, or 0 */
	struct row *at_site;	    /* where its calls were last counted too, or NULL */
	struct comm_member *member; /* where its collectives were last counted too, or NULL */
	size_t place;		    /* in its table's `values` */
};

static inline const struct name *row_site(const struct name_pool *names, const struct row *row)
{
	return name_pool_at(names, (uint64_t)row->key.detail);
}

struct process_row {
	struct process_info info;
	enum process_state state;
	uint64_t events, lost;	/* together, all that its program emitted */
	uint64_t mpi_ns;	/* in the calls of the API with TRAIT_WORLD */
	uint64_t recorded_ns;	/* of its life, in the recordings that have stopped */
	int64_t recorded_since; /* the start of the one that goes on, or NOT_RECORDING */
	struct stream_position *positions;
	size_t position_count;
};
#define NOT_RECORDING INT64_MIN

/* A detached process may rejoin, as may one that a new daemon gave up waiting for. */
static inline bool may_come_back(const struct process_row *row)
{
	return row->state == STATE_RUNNING || row->state == STATE_DETACHED;
}

#define ROW_CACHE_SIZE 1024

struct summary {
	struct name_pool names;
	struct map tables[TABLE_COUNT]; /* of struct row */
	struct map processes;		/* of struct process_row, by key */
	/* For PART_RANKS_TOGETHER, the ranks in each row: a bit for each, by row and rank / 64. */
	struct map row_ranks;
	struct comms comms;
	struct pace pace;
	struct counters counters;
	struct attribution attribution;
	uint64_t events, lost;
	uint64_t processes_unlisted; /* ended ones whose rows made way for others */
	uint64_t rows_refused;	     /* events counted under name_overflow for want of a row */
	int64_t last_ns;
	bool is_recording;
	size_t row_limit;  /* of each table */
	size_t byte_limit; /* of summary_bytes; merging and adding blocks stop past it */
	size_t histogram_bytes;
	int32_t merged_rank;	     /* merging passes over other ranks' rows, unless ALL_RANKS */
	struct summary_copy *copies; /* those under way; no row or name may go meanwhile */

	/* Shortcuts to the rows that were lately used. */
	struct row *latest_rows[EVENT_TYPE_COUNT][TABLE_COUNT];
	struct row *row_cache[ROW_CACHE_SIZE];
	struct process_row *last_process;
	struct pacer *pacer; /* of the process whose events are being added, or NULL */
};

/* The name of the `process` event of a process that was let go, or lost sight of. */
#define LEFT_BY_DETACH "detach"
#define LEFT_UNSEEN "unseen"

struct summary *summary_new(void);
void summary_free(struct summary *summary);

/* Leaves only its names, and the counts that every stored form begins with. */
void summary_drop_parts(struct summary *summary);

/* Leaves only its names. */
void summary_clear(struct summary *summary);

/* About how much memory it holds. It takes no time. */
size_t summary_bytes(const struct summary *summary);

/* The event's names must be from summary->names. */
void summary_add(struct summary *summary, const struct event *event);

/* Adds an opened block's events and positions. Returns how many events could not be read. */
uint64_t summary_add_block(struct summary *summary, struct block_decoder *decoder);

/* Adds only the work of the window's ranks that begins at from_ns or later, and before to_ns. */
void summary_add_part(struct summary *summary, struct block_decoder *decoder,
		      const struct window *part);

/* Finds or adds. A process's row holds only until the next is added. */
struct row *summary_row(struct summary *summary, struct row_key key);
struct process_row *summary_process(struct summary *summary, const struct process_info *info);
void summary_set_position(struct summary *summary, uint64_t process_key,
			  const struct stream_position *position);

/* Past the limit on rows they go to TABLE_MESSAGES at once, by what the roster knows so far. */
void summary_add_sends(struct summary *summary, const struct placed_sends *sends);

/* Once all nodes' totals are merged: moves the placed sends into TABLE_MESSAGES, by the roster. */
void summary_resolve_sends(struct summary *summary);

/* Adds `from` to `into`, whatever their keys. */
void row_merge(struct row *into, const struct row *from);
uint64_t row_p99(const struct row *row);

/*
 * The stored form, for checkpoints, snapshots and other nodes. Merging adds it to a summary, with
 * its times shifted; it returns 0, or -EBADMSG or -E2BIG having added only a part.
 */
void summary_encode(const struct summary *summary, unsigned parts, struct buffer *out);
int summary_merge(struct summary *summary, const void *bytes, size_t size, unsigned parts,
		  int64_t shift_ns);

/*
 * The same form of a summary that goes on changing, as it was when the copy began. The tables are
 * copied in brief steps, between which the summary's lock may be opened; a row that is about to
 * change is copied out of turn. Of the tables it has only `rank`'s rows, unless that is ALL_RANKS.
 */
struct summary_copy *summary_copy_begin(struct summary *summary, unsigned parts, int32_t rank);

/* Returns true when it is done. Then the next needs no lock: it appends the form, and frees. */
bool summary_copy_step(struct summary_copy *copy);
void summary_copy_end(struct summary_copy *copy, struct buffer *out);

/* For summary_row. */
void summary_copy_before_change(struct summary *summary, struct row *row);

/* Does all the steps that are left, so that rows may be removed. */
void summary_finish_copies(struct summary *summary);

/* Whether the start of a stored form has all these parts whole. Small parts are stored first. */
bool summary_holds(struct reader start, unsigned parts);

/* Appends a stored form with what that start has for these parts. */
void summary_select(struct reader start, unsigned parts, struct buffer *out);

/* If `newer` has no parts, and its counts take the same room, puts them over those of `older`. */
bool summary_renew_counts(struct buffer *older, const struct buffer *newer);

/* Adds to one stored form the parts that only an older one has. Returns 0 or -EBADMSG. */
int summary_complete(struct buffer *newer, const struct buffer *older);
