/* Events on their way into a session's store and totals. All of it runs with the session's lock. */
#pragma once

#include "fs/daemon/session/session.h"

/* Opens the store, and brings the totals up to its end. Returns 0 or -errno. */
int recorder_open(struct session *session, struct failure *why);
void recorder_close(struct session *session);

/*
 * The events are of one process, and their names are from the session's summary. The caller flushes
 * once the block is full.
 */
void recorder_add(struct session *session, const struct event *events, size_t count);
void recorder_add_loop(struct session *session, const struct event_loop *loop);

/* For the few events that the daemon makes itself, which may use the disk's reserve. */
void recorder_add_own(struct session *session, const struct event *event);

/* A `control` or `mark` event of the daemon's, at the present. */
void recorder_note(struct session *session, enum event_type type, const char *text);

/*
 * Stores what has been added, hands the drained words back to the rings, and trims. False while
 * the store is full: then the rings are left alone, and their writers count what they drop.
 */
bool recorder_flush(struct session *session);

/* Appends another node's block, header and all, without counting it. Returns 0 or -errno. */
int recorder_import(struct session *session, struct buffer *block);

/* Saves the totals, so that a new daemon need not read the blocks before this point. */
void recorder_checkpoint(struct session *session);

/* Applies a new `keep`. */
void recorder_keep(struct session *session);
