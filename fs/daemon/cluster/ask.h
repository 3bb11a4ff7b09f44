/* The head's questions to its nodes, and what it makes of their answers. With the nodes' lock. */
#pragma once

#include "fs/daemon/cluster/state.h"

/* Sends the questions that are due. */
void link_ask(struct link *link);

void link_take_answer(struct link *link, struct peer *peer, struct reader *in);

/* Marks as stale the nodes that have been silent for too long. */
void link_expire(struct link *link);
