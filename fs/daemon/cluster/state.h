/* The insides of a session's other nodes, which only cluster/ sees. */
#pragma once

#include "fs/daemon/session/caller.h"
#include "fs/daemon/session/session.h"
#include "lib/archive/node_record.h"
#include "lib/base/failure.h"
#include "lib/client/channel.h"
#include "lib/client/relay.h"
#include "lib/store/store.h"
#include "lib/totals/summary.h"

#define PARTS_SHARED (PARTS_ALL & ~(unsigned)PART_POSITIONS)

/*
 * One kind of question to one node; at most one is out at a time. The numbers are rounds. Each
 * reader starts a new round, so that it never takes an answer to a question from before it came.
 */
struct exchange {
	uint64_t wanted, asked, answered;
	bool is_out;
	int64_t sent_ns; /* CLOCK_MONOTONIC */
};

/* The head's dealings with one node's relay. */
struct relay {
	bool has_greeted;
	bool is_member; /* it has the record at `index`; one on the head has none */
	bool has_clock;
	size_t index;
	struct exchange exchanges[ASK_COUNT];

	unsigned parts_wanted, parts_asked;
	unsigned parts_held; /* those of the record's summary that are as of its `sequence` */
	int64_t refreshed_ns;
	uint64_t fetch_end; /* where the round of blocks ends; 0 until the node has said */
	bool lacks_events;  /* the last round of blocks failed */

	struct buffer commands;
	enum obedience setup; /* the kind of setup that is due; OBEY_COMMANDS is none */
	bool is_setup_out;
	char *refusal; /* of the last commands, or NULL */

	struct buffer stacks; /* its last answer, while there are readers */
	uint64_t paging;      /* the number of the excerpt that it was last asked for */
};

enum head_phase {
	HEAD_STARTING,
	HEAD_RUNNING,
	HEAD_FINISHING,
};

/* This node while `cluster` runs on it. Only the thread that serves that uses the channels. */
struct head {
	struct nodes *nodes;
	struct session *session;
	enum head_phase phase;
	bool is_guest; /* see PART_AS_GUEST */
	int wake_fd;
	struct channel command; /* to the `cluster` command */
	struct channel mail;	/* to this node's relay; its fd is -1 until that has come */
	struct relay *relays;	/* by peer */
	size_t relay_count;
	uint64_t round;
	struct paging *pagings; /* the excerpts that readers wait for, oldest first */
	unsigned stack_readers;
	struct rank_set stack_ranks; /* those that they want */
	bool has_news;		     /* since the nodes were saved */
};

struct nodes {
	struct session *session;
	_Atomic int64_t
		member_until_ns;      /* CLOCK_MONOTONIC; until then a head is taken to watch it */
	_Atomic bool has_had_kernels; /* on any node; spares `status` a copy of their table */
	_Atomic bool are_large;	      /* a copy of their totals may take megabytes */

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
	struct head *head;
	unsigned heads_ended;
	bool are_in_file_alone; /* the records' summaries, live states and stacks */
	bool is_unsaved;
	uint64_t charged;	    /* to the owner's quota */
	uint64_t turns_done;	    /* the commands that have been passed on */
	struct store_cursor served; /* as another head's node: where its last fetch ended */
};

/* A loop whose body sees each as `relay`. */
#define FOR_EACH_RELAY(head)                                                                     \
	for (struct relay *relay = (head)->relays; relay < (head)->relays + (head)->relay_count; \
	     relay++)

static inline struct node_record *record_of(const struct head *head, const struct relay *relay)
{
	return &head->nodes->list.records[relay->index];
}

/* Takes the nodes' lock, for one who uses the records' summaries, live states or stacks. */
void nodes_lock_awake(struct nodes *nodes);

/* Reads the saved list into an empty one. Returns 0 or -errno. */
int nodes_read_file(const struct nodes *nodes, struct node_list *list);

/* These are called with the nodes' lock. */

/* Frees those three, if they are large and saved. There is no head. */
void nodes_leave_in_file(struct nodes *nodes);

/* An opened archive is all in the list, and has no node of its own. */
bool nodes_are_archived(const struct nodes *nodes);

/* Charges the owner for a record that replaces another; either may be NULL. 0 or -EDQUOT. */
int nodes_charge(struct nodes *nodes, const struct node_record *old, const struct node_record *new,
		 struct failure *why);

/* Returns 0, or -errno having logged it. */
int nodes_save(struct nodes *nodes);

/* Wants a new answer from every node, and returns its round. `parts` are for ASK_RECORD. */
uint64_t head_want(struct head *head, enum ask ask, unsigned parts);

/* Whether every node has answered that round, or is stale. */
bool head_is_settled(const struct head *head, enum ask ask, uint64_t round);

/* Returns the head, or NULL if it ends first or the caller, which may be NULL, leaves. */
struct head *head_await(struct nodes *nodes, enum ask ask, uint64_t round,
			const struct caller *caller);

/* Whether the node has joined, and is not stale. */
bool relay_is_linked(const struct head *head, const struct relay *relay);

/* The head, if its nodes have joined; or NULL. */
struct head *nodes_running_head(const struct nodes *nodes);

/* A line for the `cluster` command and the log. */
void head_say(struct head *head, const char *format, ...) __attribute__((format(printf, 2, 3)));
