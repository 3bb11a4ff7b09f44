/* A session's other nodes: those of a `cluster`, or of opened archives. */
#pragma once

#include "fs/daemon/session/session.h"
#include "lib/totals/rule_tally.h"

/* All run without the session's lock. nodes_free may come without nodes_load. */
void nodes_load(struct session *session);
void nodes_free(struct session *session);

/* Each adds the other nodes' part to this node's, having asked those that are not stale. */
void nodes_add_summary(struct session *session, struct summary *summary, unsigned parts);
void nodes_add_live(struct session *session, struct live_state *state);
void nodes_add_rules(struct session *session, struct rule_tally *tally);

/* What `status` needs of them beside their totals. */
struct nodes_facts {
	uint32_t apis_seen;
	uint64_t untold_loss;
	uint64_t trimmed, damaged; /* events that their archives lack */
};
struct nodes_facts nodes_facts(struct session *session);

/* Lines for `status`, and a sentence for `hang` if some nodes cannot be seen. */
void nodes_add_status(struct session *session, struct buffer *out);
void nodes_add_caveat(struct session *session, struct buffer *out);

/* Brings their events into this node's store. */
void nodes_fetch_events(struct session *session);

/* Passes on a command that this node has applied. Returns 0 or -errno. */
int nodes_run_command(struct session *session, const struct command *command, struct failure *why);

/* The `nodes` file. */
void nodes_render(struct session *session, struct buffer *out);
