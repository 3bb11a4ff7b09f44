/* All that is known of one node, apart from its events. docs/store.md gives the format. */
#pragma once

#include <limits.h>

#include "lib/archive/clock_track.h"

#define SEQUENCE_LIMIT (INT64_MAX / 2)

/* Both are stored on disk: append, never reorder. */
enum node_state {
	NODE_LINKED,
	NODE_STALE,
	NODE_LEFT,   /* `cluster` ended, having fetched all there was by then */
	NODE_EXITED, /* so did its session: nothing more can come */
	NODE_ARCHIVED,
	NODE_STATE_COUNT
};

enum alignment {
	ALIGNED_AS_REFERENCE,
	ALIGNED_BY_ROUND_TRIPS,
	ALIGNED_BY_MESSAGES,
	ALIGNED_BY_WALL_CLOCK, /* its error is unknown */
	ALIGNMENT_COUNT
};

struct node_record {
	uint64_t origin;
	char host[HOST_NAME_MAX + 1];
	enum node_state state;
	unsigned session_state;
	uint32_t apis_seen;
	bool is_full;	 /* its store */
	bool is_behind;	 /* it has missed a command */
	bool is_dropped; /* a later `cluster` left it out, so commands need not reach it */
	int64_t epoch_monotonic_ns;

	uint64_t sequence;    /* where its store ended when it last answered */
	uint64_t fetched;     /* how far its blocks have come to the head */
	uint64_t unreadable;  /* events that its archive had lost */
	uint64_t untold_loss; /* lost events that its summary does not count yet */

	enum alignment alignment;
	int64_t shift_ns;	/* the latest; it applies to the summary */
	int64_t block_error_ns; /* the largest that any fetched block has had */
	int64_t error_ns;	/* that, or the latest shift's if larger */
	struct clock_track clock;

	struct buffer summary, live,
		rules;	       /* each in its stored form, which is opaque here, or empty */
	struct buffer alerts;  /* likewise; it is held only on the way into a session's ledger */
	struct buffer stacks;  /* likewise; an archive's first record has those of all its nodes */
	bool holds_scene;      /* `live` is all nodes', from when the job was last held up */
	bool scene_has_stacks; /* and so is `stacks` */
	int64_t live_ns;       /* CLOCK_MONOTONIC when `live` came, or 0; it is not stored */
};

void node_record_put(struct buffer *out, const struct node_record *record);

/* Bad bytes set in->failed. The record must be freed either way. */
void node_record_get(struct reader *in, struct node_record *record);
void node_record_free(struct node_record *record);

/* A session's nodes, and the range of the blocks that go with them. */
struct node_list {
	int64_t epoch_ns;
	uint64_t first_sequence, end_sequence;
	struct node_record *records;
	size_t count;
	uint64_t packed_bytes; /* of the file that it was decoded from */
};

#define NODE_LIST_FILE "nodes"

/* Appends the content of a file. */
void node_list_encode(const struct node_list *list, struct buffer *out);

/* Returns 0; or, with the list empty, -EBADMSG, -E2BIG or -EPROTONOSUPPORT. No content can harm it.
 */
int node_list_decode(const void *bytes, size_t size, struct node_list *list);

struct node_record *node_list_find(const struct node_list *list, uint64_t origin);
void node_list_free(struct node_list *list);
