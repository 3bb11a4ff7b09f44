/* Starting the thread that loads the agent in the target. */
#pragma once

#include "fs/inspect/target.h"
#include "lib/client/attach.h"

struct injection {
	uint64_t mailbox; /* its address in the target */
	int64_t pause_ns; /* for which a thread was borrowed */
};

int inject(struct target *target, const struct attach_request *request, struct injection *injection,
	   struct failure *why);
