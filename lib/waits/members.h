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
	size_t missing; /* how many more there are, where that is known */
	bool is_partial, is_settled;
};

const struct live_comm *actor_comm(const struct actor *actor, enum api api, uint64_t id);

/* The members of one of the actor's communicators. The job keeps them. */
const struct members *members_of(struct job *job, const struct actor *actor, enum api api,
				 uint64_t id);
const struct members *members_of_world(struct job *job);

/* The other side of a message, or NULL if it is not known to be a rank of the job. */
struct actor *peer_of(struct job *job, const struct actor *actor, enum api api,
		      const struct live_target *target);

void members_free(struct job *job);
