/* The ranks that a collective or a wildcard receive waits for. The job keeps each group. */
#pragma once

#include "lib/waits/graph.h"

struct group *group_of_collective(struct job *job, const struct actor *waiter, enum api api,
				  const struct live_target *target);
struct group *group_of_senders(struct job *job, const struct actor *waiter, enum api api,
			       uint64_t comm);
struct group *group_of_unfinished(struct job *job);
struct group *group_of_unexcused(struct job *job);

void groups_free(struct job *job);
