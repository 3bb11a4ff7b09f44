/* Following the agent through the mailbox, from its loading until the process is traced. */
#pragma once

#include "fs/inspect/target.h"

/* `mailbox` is an address in the target. After a failure the agent leaves, or never joins. */
int handshake(struct target *target, uint64_t mailbox, struct failure *why);
