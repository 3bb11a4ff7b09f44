/* The insides of a session's other nodes, shared by the nodes_*.c files. */
#pragma once

#include "fs/daemon/cluster/nodes.h"
#include "lib/archive/node_record.h"
#include "lib/client/channel.h"
#include "lib/client/relay.h"

#define PARTS_SHARED (PARTS_ALL & ~(unsigned)PART_POSITIONS)

/*
 * One kind of question to one node, which has at most one out. A reader takes a new round and waits
 * for an answer to it, so it never settles for one that was asked for before it came.
 */
struct exchange {
	uint64_t wanted, asked, answered;
	bool is_out;
	int64_t sent_ns; /* CLOCK_MONOTONIC */
};

/* A relay of the running cluster. */
struct peer {
	bool has_greeted;
	bool is_member; /* it stands for the record at `index`: not for the head, nor a duplicate */
	bool has_clock;
	size_t index;
	struct exchange exchanges[ASK_COUNT];

	unsigned parts_wanted, parts_asked;
	unsigned parts_held; /* those of the record's summary that are as of its `sequence` */
	int64_t refreshed_ns;
	uint64_t fetch_end; /* where the round of blocks ends; 0 until the node has said */
	bool lacks_events;  /* the last round of blocks failed */

	struct buffer commands;
	enum obedience setup; /* the one that it is owed, or else OBEY_COMMANDS */
	bool is_setup_out;
	char *refusal; /* of the last commands, or NULL */
};

enum link_phase {
	LINK_STARTING,
	LINK_RUNNING,
	LINK_FINISHING,
};

/* A running `cluster`. Only the thread that serves that command uses the channels. */
struct link {
	struct session *session;
	enum link_phase phase;
	int wake_fd;
	struct channel command, relay; /* the relay's fd is -1 until it has come */
	struct peer *peers;	       /* by the relay's rank */
	size_t peer_count;
	uint64_t round;
	bool has_news; /* since the nodes were saved */
};

struct nodes {
	pthread_mutex_t command_lock; /* keeps commands in one order; taken before `lock` */
	pthread_mutex_t lock;	      /* guards the rest; taken before the session's */
	pthread_cond_t changed;
	struct node_list list;
	struct link *link;
	unsigned links_ended;
	uint64_t charged;	    /* to the owner's quota */
	int64_t obeyed_date;	    /* as another head's node: of the latest commands */
	struct store_cursor served; /* and where that head's last fetch ended */
};

static inline struct node_record *record_of(const struct link *link, const struct peer *peer)
{
	return &link->session->nodes->list.records[peer->index];
}

/* These run with the nodes' lock. */

/* An opened archive is all in the list, and has no node of its own. */
bool nodes_are_archived(const struct nodes *nodes);

/* Accounts for a record that replaces another. Either may be NULL. Returns 0 or -EDQUOT. */
int nodes_charge(struct session *session, const struct node_record *old,
		 const struct node_record *new, struct failure *why);

/* Returns 0, or -errno having logged it. */
int nodes_save(struct session *session);

/* Wants a new answer from every node, and returns its round. `parts` are for a report. */
uint64_t link_want(struct link *link, enum ask ask, unsigned parts);

/* Whether every node has answered that round, or is stale. */
bool link_is_settled(const struct link *link, enum ask ask, uint64_t round);

/* Sends the questions that are due. */
void link_ask(struct link *link);

void link_take_answer(struct link *link, struct peer *peer, struct reader *in);

/* Marks the nodes that have been silent for too long. */
void link_expire(struct link *link);

/* A line for the `cluster` command and the log. */
void link_say(struct link *link, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* These run without it. */

/* Brings these parts of every node's record up to date, unless the node is stale. */
void nodes_refresh(struct session *session, unsigned parts);

/*
 * Describes this node. `parts` may include PART_LIVE. Those in `held` are left out if the store
 * still ends at `sequence`. Returns the parts given.
 */
unsigned nodes_describe_self(struct session *session, struct node_record *record, unsigned parts,
			     uint64_t sequence, unsigned held);

/* The comment with which the head begins its commands, so that a node can tell the newer. */
void nodes_put_date(struct buffer *out);

/* The commands that would make another node's session like this one. It takes the session's lock.
 */
void nodes_format_setup(struct session *session, struct buffer *out);

/*
 * Replaces `out` with the reader's next block, header and all, or a block of one `lost` event for
 * what is missing. Returns 1, 0 at the end, or -errno.
 */
int nodes_next_block(const struct session *session, struct store_reader *reader,
		     struct buffer *out);
