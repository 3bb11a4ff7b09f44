/*
 * This node as others see it: its record, its setup and its blocks. It keeps nothing for a head,
 * since its own store is the truth. All is called without the session's lock.
 */
#pragma once

#include "fs/daemon/session/session.h"
#include "lib/archive/node_record.h"
#include "lib/store/store.h"

/* Where a setup's rules begin, and where its state does. */
#define SETUP_RULES "heal\n"
#define SETUP_STATE "# state\n"

/*
 * `parts` may include PART_LIVE, which brings the alerts too. Those in `held` are left out if the
 * store still ends at `sequence`. Returns the parts given.
 */
unsigned self_describe(struct session *session, struct node_record *record, unsigned parts,
		       uint64_t sequence, unsigned held);

/* A head has asked, whose watcher now judges the jobs that have only some ranks here. */
void self_note_head(struct nodes *nodes);

/* The comment with which a head begins its commands, so that a node can tell the newer. */
void self_put_date(struct buffer *out);

/* A setup is the commands that would make another node's session like this one. */
void self_format_setup(struct session *session, struct buffer *out);

/*
 * Replaces `out` with the reader's next block, header and all, or a block of one `lost` event for
 * what is missing. Returns 1, 0 at the end, or -errno.
 */
int self_next_block(const struct session *session, struct store_reader *reader, struct buffer *out);

/* Stores another node's block under this header. Returns 0 or -errno. */
int self_import_block(struct session *session, struct block_header *header, struct buffer *block);

/* Answers ASK_BLOCKS: where the store ends, where to go on from, and blocks. Returns 0 or -errno.
 */
int self_put_blocks(struct nodes *nodes, uint64_t from, struct buffer *answer);
