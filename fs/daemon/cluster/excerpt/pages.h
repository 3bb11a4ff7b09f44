/* ASK_EXCERPT on both its sides. A node sends a window's blocks in pages, and readers take turns.
 */
#pragma once

#include "fs/daemon/cluster/state.h"

struct node_part {
	bool is_wanted;
	bool has_begun;
	uint64_t next, end;   /* sequences */
	uint64_t most_events; /* or 0; the first answer turns it into a time */
	int64_t from_ns;      /* the node's */
};

/* One reader's excerpt. While it is the head's, the nodes' lock guards it. */
struct paging {
	struct store *store;
	uint64_t room; /* bytes that it may yet take */
	int64_t from_ns, to_ns;
	int64_t held_from_ns; /* from when on every node's events are there */
	int64_t clock_error_ns;
	struct node_part *parts; /* by relay */
	int error;
	struct failure *why;

	uint64_t number;
	struct paging *next;
};

/* Adds a block, header and all. Returns 0 or -errno. */
int paging_store(struct paging *paging, struct buffer *block);

/* The head's, with the nodes' lock. */
void paging_begin(struct head *head, struct paging *paging);
void paging_end(struct head *head, const struct paging *paging);

/* Appends the next question for the node, if there is one. */
void paging_ask(struct head *head, struct relay *relay, struct buffer *question);

/* `refusal` is NULL unless the node gave that in place of an answer. */
void paging_take(struct head *head, struct relay *relay, struct reader *in, const char *refusal);

/* The node's, without a lock. Returns 0 or -errno. */
int paging_answer(struct session *session, const char *question, struct buffer *answer);
