/* Making sure that one daemon alone has the root, and one alone the store. */
#pragma once

#include "lib/base/failure.h"

/* Each returns 0, or -errno with the reason. */

/* -EALREADY if another daemon answers there. It waits for one that is starting or ending. */
int claim_root(struct failure *why);

/* Makes the folder if need be, and sets this_daemon.store. NULL is the user's default. */
int claim_store(const char *folder, struct failure *why);

void claims_release(void);
