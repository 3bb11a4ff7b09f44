/* The stacks of a session's processes on all its nodes. */
#pragma once

#include "fs/daemon/session/caller.h"
#include "fs/daemon/session/session.h"
#include "lib/abi/rank_set.h"
#include "lib/stacks/stacks.h"

/*
 * Fills an empty `set` with the stacks of these ranks now, or of all if `ranks` is NULL. It is
 * called without any lock, and takes a few seconds at most. What cannot be read is told in the set.
 * Returns 0, or -ECANCELED if the caller, which may be NULL, leaves.
 */
int nodes_stacks(struct nodes *nodes, const struct caller *caller, const struct rank_set *ranks,
		 struct stack_set *set);
