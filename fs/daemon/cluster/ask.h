/* The head's questions to its nodes, and what it makes of their answers. With the nodes' lock. */
#pragma once

#include "fs/daemon/cluster/state.h"

/* Sends the questions that are due. */
void head_ask(struct head *head);

void head_take_answer(struct head *head, struct relay *relay, struct reader *in);

/* Marks as stale the nodes that have been silent for too long. */
void head_expire(struct head *head);
