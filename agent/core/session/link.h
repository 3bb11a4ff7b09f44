/*
 * The link thread: the only one that holds descriptors or talks to the daemon. It has a descriptor
 * table of its own, so the program can neither see, close nor inherit them, and the socket closes
 * exactly when the process ends or execs. It never calls malloc, which would reserve it an arena.
 */
#pragma once

#include "agent/core/base/state.h"
#include "lib/abi/pause.h"

/* Grows while `overflow block` holds a thread. */
extern AGENT_LOCAL _Atomic uint32_t link_waits_for_room;

/*
 * Joins agent_target, with state_lock held. Returns 0, or -errno once the thread has ended.
 * After 0, the thread calls `leave` when the session lets go of the process.
 */
int link_start(void (*leave)(void));

/* Tells the daemon that a ring is filling. */
void link_nudge(void);

/* Sleeps a moment for the daemon to drain a full ring. False if the event is to be dropped. */
bool link_await_room(void);

/* Returns once a live daemon has been sent every ring. */
void link_flush(void);

/* Starts or stops the recording, and returns once that is done or the daemon is silent. */
void link_set_recording(bool records, enum wire_scope scope);

void link_forked(void);
