/* Passing a command on to the other nodes. A stale node holds up nobody, and catches up later. */
#pragma once

#include "fs/daemon/cluster/state.h"

/*
 * Waits for the commands with an earlier `turn`, and then for the nodes' answers. Without any lock.
 * Returns 0, or -errno naming the nodes that refused it or are out of reach.
 */
int forward_command(struct nodes *nodes, uint64_t turn, const char *text, struct failure *why);
