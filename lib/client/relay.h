/*
 * What the head's daemon and the relays say to each other. The head's relay turns a frame into a
 * letter to another relay, and back. docs/architecture.md describes the whole.
 */
#pragma once

#include <stddef.h>

#include "lib/abi/clock.h"

#define RELAY_PROGRAM "libexec/gputrace-relay"

/* For the head's relay, where the nodes' session, or their word of remote.h, is not the head's. */
#define NODES_SESSION_VARIABLE "GPUTRACE_NODES_SESSION"
#define NODES_PLACE_VARIABLE "GPUTRACE_NODES_PLACE"

enum relay_message {
	RELAY_SIZE,   /* to the daemon, first: `peer` is how many relays there are */
	RELAY_HELLO,  /* an errno or 0, then the reason or the node's record */
	RELAY_CLOCK,  /* to the daemon: a clock sample */
	RELAY_ASK,    /* an enum ask, then its request's arguments, each ended by NUL */
	RELAY_ANSWER, /* the enum ask, an errno or 0, then the reason or the answer */
	RELAY_PING,   /* this and the rest pass only between relays */
	RELAY_PONG,   /* the node's present ts */
	RELAY_QUIT,
	RELAY_ON_HEAD, /* in place of a hello, from a relay that has met the head's own daemon */
	RELAY_ENDING,  /* Slurm is ending the job; the head's relay tells of it on its stdout */
};

/* What a relay may ask of its own daemon. Each request's first argument is the origin expected. */
enum ask {
	ASK_RECORD,   /* the parts wanted, a sequence, and the parts held as of that sequence */
	ASK_BLOCKS,   /* the first sequence wanted */
	ASK_COMMANDS, /* an enum obedience, and the text */
	ASK_STACKS,   /* the ranks wanted */
	ASK_EXCERPT,  /* some of a window's blocks; see fs/daemon/cluster/excerpt/pages.c */
	ASK_COUNT
};
#define ASK_MOST_ARGUMENTS 4

/* A setup is the commands that describe the head's session. A node skips those already in effect.
 */
enum obedience {
	OBEY_COMMANDS,
	OBEY_SETUP,
	OBEY_SETUP_IF_READY,
};

/* Beside enum summary_part, in ASK_RECORD. */
#define PART_LIVE (1U << 24)
#define PART_AS_GUEST \
	(1U << 27)	      /* the node may have another head, which this one does not replace */
#define PART_NOTES (1U << 28) /* on mistakes; they follow the record, and are given only once */
#define PART_TALLY (1U << 29) /* with them, what `hang` needs */

/* From the daemon to the `cluster` command, which sends any frame to have it finish. */
enum cluster_message {
	CLUSTER_ORIGIN, /* first: the session's, in decimal */
	CLUSTER_NOTICE,
	CLUSTER_JOINED, /* the notice that all nodes have joined and taken the settings */
};

/* How often each node's clock and totals are read unasked. It keeps the head's load constant. */
static inline int64_t relay_period_ns(size_t nodes)
{
	const int64_t shared = (int64_t)nodes * 250 * NS_PER_MS;

	return shared > 2 * NS_PER_S ? shared : 2 * NS_PER_S;
}
