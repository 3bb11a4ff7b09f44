/* Making, swapping and freeing the threads' rings. */
#pragma once

#include "agent/core/base/state.h"
#include "agent/core/session/descriptors.h"
#include "lib/abi/ring.h"

/* The writer's side of a ring. */
struct agent_ring {
	struct shared_ring *shared;
	uint64_t mask; /* capacity in words, less one */
	uint64_t head;
	uint64_t limit; /* a record that would pass it takes the slow path; 0 forces that */
};

/* Stands for a ring that has not been made. Nothing fits in it. */
extern AGENT_LOCAL struct agent_ring no_ring;
/* Guards the list of rings, only so that a fork's child finds it whole. */
extern AGENT_LOCAL pthread_mutex_t rings_lock;

/* Where a slot's ring is published, under RCU. With state_lock. */
struct agent_ring **rings_of_slot(uint32_t slot);

/* Has the link thread put a ring there, if it can. */
void rings_request(struct agent_ring **published);

/* The rest is for the link thread. */

enum ring_holder {
	HOLDER_DAEMON,
	HOLDER_KEEPER,
	HOLDERS
};

/* Sends the rings that it has not had. Returns 0 or -errno. */
int rings_announce(enum ring_holder holder);

/* From now on they go through this socket, all of them anew. NULL is none. */
void rings_announce_to(enum ring_holder holder, const struct descriptor *socket);

/* Follows `buffer` and answers requests. With `is_check_due` it also retries and tidies. */
void rings_serve(bool is_check_due);

/* Gives the busy rings memory ahead of their writers, which is cheaper than their page faults. */
void rings_populate(void);

void rings_free(bool is_forked);
