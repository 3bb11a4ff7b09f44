/* The daemon's part of `gputrace wait`. */
#pragma once

#include "fs/daemon/session/caller.h"
#include "fs/daemon/session/session.h"
#include "lib/base/buffer.h"
#include "lib/base/failure.h"

/*
 * Appends the first row of one of the `kinds`, which has a bit for each. A hang or a slowdown must
 * have lasted `least_ns`. It is called without any lock. Returns 0, -ECANCELED, or -ESRCH with the
 * reason once no such row can come.
 */
int await_alert(struct session *session, const struct caller *caller, unsigned kinds,
		int64_t least_ns, struct buffer *out, struct failure *why);
