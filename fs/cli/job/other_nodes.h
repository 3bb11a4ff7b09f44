/*
 * Reaching the ranks that Open MPI starts on other nodes. Its mpirun starts a helper on each of
 * them by a command that can be set, and the ranks there inherit that helper's environment.
 */
#pragma once

#include "fs/cli/common/cli.h"

#define FROM_HEAD_OPTION "from-head"

/*
 * Has that helper started by `gputrace launch --from-head=WORD`, where the word carries `setup`:
 * the commands that give a node's session the settings of this one. A job on one node never
 * notices.
 */
void reach_other_nodes(const struct invocation *invocation, const char *setup);
