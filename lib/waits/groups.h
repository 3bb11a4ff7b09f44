/* The ranks that a collective or a wildcard receive waits for. The job keeps each group. */
#pragma once

#include "lib/waits/graph.h"

struct group *group_of_collective(struct job *job, const struct wait *wait,
				  const struct live_target *target);
struct group *group_of_senders(struct job *job, const struct actor *waiter, enum api api,
			       uint64_t comm);
/* For a call that meets_whole_job. */
struct group *group_of_job(struct job *job, const struct name *call);

/* The world rank that the actor names as the root of the group's collective, or -1. */
int32_t root_named_by(const struct actor *actor, const struct group *group);

void groups_free(struct job *job);
