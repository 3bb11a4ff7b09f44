/*
 * Reaching the ranks that a launcher starts on other nodes. Open MPI's mpirun starts a helper on
 * each by a command that can be set, and the ranks inherit that helper's environment. Other
 * launchers copy ours, and agent/hook/preload/arrival.c then readies the node.
 */
#pragma once

#include "fs/cli/common/cli.h"

#define FROM_HEAD_OPTION "from-head"
#define FROM_HEAD_VARIABLE "GPUTRACE_FROM_HEAD"

/*
 * Prepares both ways. Each gives the node a word that carries `setup`: the commands that give its
 * session the settings of this one. A job on one node never notices.
 */
void reach_other_nodes(const struct invocation *invocation, const char *setup);

/* Where srun is told to pass on only some variables, adds those that trace the job. */
void pass_through_srun(struct invocation *invocation);
