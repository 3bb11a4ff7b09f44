/* Who belongs to a communicator. */
#pragma once

#include "lib/waits/graph.h"

struct member {
	struct actor *actor;
	const struct live_comm *comm; /* its own record of the communicator, or NULL */
};

struct members {
	struct member *list; /* those that have entered the fewest collectives first */
	size_t count;
	bool is_partial;
};

const struct live_comm *actor_comm(const struct actor *actor, enum api api, uint64_t id);

/* The members of one of the actor's communicators. The job keeps them. */
const struct members *members_of(struct job *job, const struct actor *actor, enum api api,
				 uint64_t id);
const struct members *members_of_world(struct job *job);

void members_free(struct job *job);
