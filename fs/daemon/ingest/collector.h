/*
 * What drives a session's drain: its readers, and a thread that works by a timer and when an agent
 * nudges it. The thread runs only while there is something to watch, so an idle session is free.
 */
#pragma once

#include "fs/daemon/session/caller.h"
#include "fs/daemon/session/keeper/keeper.h"
#include "fs/daemon/session/session.h"
#include "lib/abi/wire.h"
#include "lib/totals/summary.h"
#include "lib/waits/live.h"

struct process;

/* Carries out the WIRE_START or WIRE_STOP of the process with that key. It holds no lock. */
typedef void agent_command_fn(void *context, const struct caller *caller, uint64_t key,
			      struct wire_header command);

/* As admit_departed. It has the same context. */
typedef enum keeping departed_fn(void *context, const struct process_info *info);

/* These are called without the session's lock. */

struct collector *collector_new(struct session *session, agent_command_fn *run_command,
				void *context);

/* It waits for the collector's threads. No process is running. */
void collector_free(struct collector *collector);

/* Takes up a session where an earlier daemon left it. */
void collector_resume(struct collector *collector, departed_fn *finish_departed);

/* Returns with the session's lock, once the store and the totals hold every event so far. */
void collector_lock_drained(struct collector *collector);

/* The same, and it unlocks. */
void collector_sync(struct collector *collector);

/* For a moment after a restart, it waits for the agents to come back. The two above do that too. */
void collector_await_rejoins(struct collector *collector);

/* Adds this node's totals as of now to a private summary. `parts` are enum summary_part. */
void collector_merge_totals(struct collector *collector, unsigned parts, struct summary *summary);

/* Adds what this node's processes are doing now. */
void collector_live(struct collector *collector, struct live_state *state);

/* The rest are called with it. */

/* Starts the thread unless it runs. Returns 0 or -errno. */
int collector_start(struct collector *collector);

/* Whether the thread has a process, a deadline or a held block to look after. */
bool collector_has_work(const struct collector *collector);

/* After a command: begins or ends the measuring, and has the thread keep its time. */
void collector_follow_settings(struct collector *collector);

/* Makes a running thread look again at when its next work is due. */
void collector_wake(struct collector *collector);

/* The thread runs. See process_watch_socket. */
void collector_watch_socket(struct collector *collector, struct process *process, int socket);

/* Takes the agents' messages, and ends the processes that are gone. */
void collector_listen(struct collector *collector);

/* That, and then stores all that the rings hold. */
void collector_drain(struct collector *collector);

/* Waits, with the lock open, until every released process has ended or is given up. */
void collector_await_released(struct collector *collector);

/* Gives up on the processes of an earlier daemon, and stores the last block. */
void collector_finish(struct collector *collector);
