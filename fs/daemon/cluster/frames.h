/* What the head's relay brings from the nodes: greetings, clock readings and answers. */
#pragma once

#include "fs/daemon/cluster/state.h"

/*
 * With the nodes' lock. Takes the frames that have come, and then may look for nodes that are
 * silent. Returns 0, or -errno with the reason.
 */
int head_take_frames(struct head *head, bool may_expire, struct failure *why);

/* Whether every node has greeted, and every member's clock is known. */
bool head_is_complete(const struct head *head);
