/* Reading the stacks of a session's processes on this node. */
#pragma once

#include "fs/daemon/session/caller.h"
#include "fs/daemon/session/session.h"
#include "lib/abi/rank_set.h"
#include "lib/stacks/stacks.h"

/* Adds them to `set`; see nodes_stacks. Without the session's lock. Returns 0 or -ECANCELED. */
int stacks_read_here(struct session *session, const struct caller *caller,
		     const struct rank_set *ranks, struct stack_set *set);
