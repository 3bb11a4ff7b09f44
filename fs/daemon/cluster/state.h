/* The insides of a session's other nodes, which only cluster/ sees. */
#pragma once

#include "fs/daemon/session/session.h"
#include "lib/archive/node_record.h"
#include "lib/base/failure.h"
#include "lib/client/channel.h"
#include "lib/client/relay.h"
#include "lib/store/store.h"
#include "lib/totals/summary.h"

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

/* A node as the running `cluster` sees it, through that node's relay. */
struct peer {
	bool has_greeted;
	bool is_member; /* it has the record at `index`; the head and duplicates have none */
	bool has_clock;
	size_t index;
	struct exchange exchanges[ASK_COUNT];

	unsigned parts_wanted, parts_asked;
	unsigned parts_held; /* those of the record's summary that are as of its `sequence` */
	int64_t refreshed_ns;
	uint64_t fetch_end; /* where the round of blocks ends; 0 until the node has said */
	bool lacks_events;  /* the last round of blocks failed */

	struct buffer commands;
	enum obedience
		setup; /* how it is to take the head's setup, or OBEY_COMMANDS if none is due */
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
	struct nodes *nodes;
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
	struct session *session;
	_Atomic bool has_had_kernels; /* on any node; spares `status` a copy of their table */

	/* Held while what a `launch` sends is applied, so that the next waits for it. Outermost. */
	pthread_mutex_t launch_lock;
	uint64_t once_key;   /* of the last commands that were to run once */
	int64_t obeyed_date; /* as another head's node: of that head's latest commands */

	/* Held while a command is applied here and takes its turn. Taken before the session's. */
	pthread_mutex_t order_lock;
	uint64_t turns_taken;

	pthread_mutex_t lock; /* guards the rest; taken before the session's */
	pthread_cond_t changed;
	struct node_list list;
	struct link *link;
	unsigned links_ended;
	uint64_t charged;	    /* to the owner's quota */
	uint64_t turns_done;	    /* the commands that have been passed on */
	struct store_cursor served; /* as another head's node: where its last fetch ended */
};

static inline struct node_record *record_of(const struct link *link, const struct peer *peer)
{
	return &link->nodes->list.records[peer->index];
}

/* These run with the nodes' lock. */

/* An opened archive is all in the list, and has no node of its own. */
bool nodes_are_archived(const struct nodes *nodes);

/* Accounts for a record that replaces another. Either may be NULL. Returns 0 or -EDQUOT. */
int nodes_charge(struct nodes *nodes, const struct node_record *old, const struct node_record *new,
		 struct failure *why);

/* Returns 0, or -errno having logged it. */
int nodes_save(struct nodes *nodes);

/* Wants a new answer from every node, and returns its round. `parts` are for a report. */
uint64_t link_want(struct link *link, enum ask ask, unsigned parts);

/* Whether every node has answered that round, or is stale. */
bool link_is_settled(const struct link *link, enum ask ask, uint64_t round);

/* Returns the link, or NULL if it has ended meanwhile. */
struct link *link_await(struct nodes *nodes, enum ask ask, uint64_t round);

/* Whether the node has joined, and is not stale. */
bool peer_is_linked(const struct link *link, const struct peer *peer);

/* The link, if its nodes have joined; or NULL. */
struct link *nodes_running_link(const struct nodes *nodes);

/* A line for the `cluster` command and the log. */
void link_say(struct link *link, const char *format, ...) __attribute__((format(printf, 2, 3)));
