/* What the hooks can see of a process that was already running. */
#pragma once

#include "lib/abi/attach_mailbox.h"

/*
 * Fills in the mailbox's `reach` and its list of hooked functions, which the caller frees.
 * Without memory the list is empty.
 */
void reach_survey(struct attach_mailbox *mailbox);
