/* What agents have left with the keeper. It only holds their memory, and never maps it. */
#pragma once

#include "lib/abi/wire.h"

/* Returns a descriptor that is readable whenever deposits_listen has work, or -1. */
int deposits_open(int listening);

/* Takes all that has been sent so far. Returns a new daemon's connection, or -1. */
int deposits_listen(void);

/* Sends what WIRE_FETCH asks for, but for the DONE. Returns 0 or -errno. */
int deposits_hand_over(int daemon, const struct wire_process *process, bool even_if_running);
void deposits_forget(const struct wire_process *process);

/* Forgets those that no daemon has wanted for too long. Returns whether any are left. */
bool deposits_expire(void);
