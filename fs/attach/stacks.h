/* Finding, from their stacks, the calls that threads are in. */
#pragma once

#include "fs/inspect/target.h"
#include "lib/abi/attach_mailbox.h"

/* Stops each thread in turn. The target must have been studied with the agent in it. */
uint32_t find_calls(const struct target *target, struct found_call calls[static ATTACH_CALLS_MAX]);
