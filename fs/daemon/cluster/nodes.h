/*
 * A session's other nodes: those of a `cluster`, or of opened archives. Readers come here for the
 * whole session's figures, also when it has one node. All is called without the session's lock.
 */
#pragma once

#include "fs/daemon/session/caller.h"
#include "fs/daemon/session/session.h"
#include "lib/totals/summary.h"
#include "lib/waits/live.h"

/*
 * It also sets the session's `roster`. NULL if a later release saved their list, which this one
 * must then not replace.
 */
struct nodes *nodes_load(struct session *session);
void nodes_free(struct nodes *nodes);

/* Brings these parts of every other node's record up to date, unless the node is stale. */
void nodes_refresh(struct nodes *nodes, unsigned parts);

/*
 * Afterwards this node's store has all events so far: its own, and those of nodes in reach. That
 * may take long, so it gives -ECANCELED if the caller, which may be NULL, leaves meanwhile; else 0.
 */
int nodes_fetch_events(struct nodes *nodes, const struct caller *caller);

/* Whether that would have to bring any from another node. */
bool nodes_hold_events(struct nodes *nodes);

/* A private copy of the totals over all nodes. `parts` are enum summary_part. */
struct summary *nodes_summary(struct nodes *nodes, unsigned parts);

/* The same, with only that rank's rows in its tables. */
struct summary *nodes_summary_of_rank(struct nodes *nodes, unsigned parts, int32_t rank);

/* Leaves large records in their file until they are next read. */
void nodes_rest(struct nodes *nodes);

/* Adds what the processes of all nodes are doing now. */
void nodes_live(struct nodes *nodes, struct live_state *state);

/* The `faults` file. */
void nodes_render_rules(struct nodes *nodes, struct buffer *out);

/* Whether a copy of the totals has had a kernel in it. */
bool nodes_have_had_kernels(const struct nodes *nodes);
