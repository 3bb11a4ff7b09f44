/*
 * Reaching the ranks that Open MPI starts on other nodes. Its mpirun starts a helper on each of
 * them by a command that can be set, and the ranks there inherit that helper's environment.
 */
#pragma once

#include "fs/cli/common/cli.h"

#define FROM_HEAD_OPTION "from-head"

/* Has that helper started by `gputrace launch --from-head=WORD`. A job on one node never notices.
 */
void reach_other_nodes(const struct invocation *invocation);

/* That `launch`. Whatever goes wrong, the job runs, if untraced here. Returns the exit status. */
int launch_from_head(struct invocation *invocation, const char *word);
