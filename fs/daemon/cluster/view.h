/* What `nodes`, `status` and `hang` say of the nodes. All is called without the session's lock. */
#pragma once

#include "fs/daemon/session/session.h"
#include "lib/base/buffer.h"

/* What `status` and reports need of the other nodes beside their totals. */
struct nodes_facts {
	uint32_t apis_seen;
	uint64_t untold_loss;
	uint64_t trimmed, damaged; /* events that their archives lack */
	size_t count;
	int64_t clock_error_ns; /* the largest */
};
struct nodes_facts nodes_facts(struct nodes *nodes);

/* What the watcher needs to know of them. */
struct nodes_survey {
	size_t count;
	bool is_archive;
	bool is_starting, are_asked; /* `cluster` gathers its nodes; it has them */
	bool are_all_linked;
	bool has_lost_one; /* while `cluster` runs, one of its nodes is stale */
	bool is_member;	   /* a head has lately asked about this node's calls in flight */
};
struct nodes_survey nodes_survey(struct nodes *nodes);

/* Lines for `status`, and a sentence for `hang` if some nodes cannot be seen. */
void nodes_add_status(struct nodes *nodes, struct buffer *out);
void nodes_add_caveat(struct nodes *nodes, struct buffer *out);

/* The `nodes` file. */
void nodes_render(struct nodes *nodes, struct buffer *out);
