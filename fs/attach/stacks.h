/* Finding, from their stacks, the calls that threads are in. */
#pragma once

#include "fs/inspect/target.h"
#include "lib/abi/attach_mailbox.h"

/*
 * Fills the mailbox's `nccl` and `calls`, and counts the calls. It stops each thread of a studied
 * target in turn.
 */
uint32_t find_calls(const struct target *target, struct attach_mailbox *mailbox);
