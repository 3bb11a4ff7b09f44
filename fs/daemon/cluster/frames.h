/* What the head's relay brings from the nodes: greetings, clock readings and answers. */
#pragma once

#include "fs/daemon/cluster/state.h"

/* With the nodes' lock. Takes the frames that have come. Returns 0, or -errno with the reason. */
int link_take_frames(struct link *link, struct failure *why);

/* Whether every node has greeted, and every member's clock is known. */
bool link_is_complete(const struct link *link);
