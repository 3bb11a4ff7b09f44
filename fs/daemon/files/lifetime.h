/* Making a session from its parts, and freeing it with its last reference. */
#pragma once

#include "fs/daemon/session/caller.h"
#include "fs/daemon/session/session.h"
#include "lib/base/failure.h"

/* These are the registry's. Each returns 0 and a session with one reference, or -errno. */
int session_create(struct session **made, const char *name, const struct caller *caller,
		   struct failure *why);
int session_load(struct session **loaded, const char *folder, struct failure *why);

struct session *session_hold(struct session *session);

/* Without any of the session's locks. The last one deletes the folder of a removed session. */
void session_release(struct session *session);
