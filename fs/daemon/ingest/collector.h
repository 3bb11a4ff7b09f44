/*
 * A session's own thread, which drains and samples on a timer and when an agent nudges it. It runs
 * only while there is something to watch, so an idle session costs nothing.
 */
#pragma once

#include "fs/daemon/ingest/process/process.h"

/* Without the lock. For a moment after a restart, waits for the agents to come back. */
void collector_await_rejoins(struct session *session);

/* The rest run with it. */

/* Starts the thread, or wakes it to look at the session again. Returns 0 or -errno. */
int collector_start(struct session *session);

/* Takes up a session where an earlier daemon left it. */
void collector_resume(struct session *session);

/* Gives up on the processes of an earlier daemon: those that are gone, or all. */
void collector_drop_absent(struct session *session, bool drops_all);

/* The thread runs. The process takes over the socket, and its connection in the user's quota. */
void collector_watch_socket(struct session *session, struct process *process, int socket);
void collector_close_socket(struct session *session, struct process *process);

/* Takes the agents' messages, and ends the processes that are gone. */
void collector_listen(struct session *session);

/* That, and then stores all that the rings hold. */
void collector_drain(struct session *session);
