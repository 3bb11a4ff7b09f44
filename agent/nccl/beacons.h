/*
 * A beacon is a word of the host's memory that the device writes as a stream passes a point.
 * Reading one takes no call of the driver, which could block behind the very kernel that is stuck.
 */
#pragma once

#include "agent/core/base/state.h"

enum beacon_state {
	BEACON_FREE,
	BEACON_QUEUED,
	BEACON_STARTED,
	BEACON_STILL_STARTED, /* and has been looked at since */
	BEACON_FINISHED,
};

struct beacon_pool;

struct beacon {
	_Atomic uint32_t *word; /* NULL for none */
	struct beacon_pool *pool;
};

/* The pool of the calling thread's context, or NULL with the reason in `log`. It calls the driver.
 */
struct beacon_pool *beacon_pool_here(void);

/* Its `word` is NULL if none is free. */
struct beacon beacon_take(struct beacon_pool *pool);

/* Only once the device will write it no more. */
void beacon_free(struct beacon beacon);

bool stream_is_captured(void *stream);

/* Has the device set the state when `stream` comes this far. False if the driver refuses. */
bool beacon_set_after(struct beacon beacon, enum beacon_state state, void *stream,
		      bool is_captured);

/* Gives BEACON_STARTED once for each time that the device wrote it, as a graph's replays do. */
enum beacon_state beacon_look(struct beacon beacon);
