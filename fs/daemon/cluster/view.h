/* What `nodes`, `status` and `hang` say of the nodes. All is called without the session's lock. */
#pragma once

#include "fs/daemon/session/session.h"
#include "lib/base/buffer.h"

/* What `status` needs of the other nodes beside their totals. */
struct nodes_facts {
	uint32_t apis_seen;
	uint64_t untold_loss;
	uint64_t trimmed, damaged; /* events that their archives lack */
};
struct nodes_facts nodes_facts(struct nodes *nodes);

/* Lines for `status`, and a sentence for `hang` if some nodes cannot be seen. */
void nodes_add_status(struct nodes *nodes, struct buffer *out);
void nodes_add_caveat(struct nodes *nodes, struct buffer *out);

/* The `nodes` file. */
void nodes_render(struct nodes *nodes, struct buffer *out);
