/* `gputrace cat` and `ls`: the mount's tree, without a mount. Each returns 0 or -errno. */
#pragma once

#include "fs/daemon/socket/answer.h"

int serve_cat(struct request *request);

/* A folder of the request's session, or the root if it has none. */
int serve_list(struct request *request);
