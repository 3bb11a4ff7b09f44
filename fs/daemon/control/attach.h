/* A session's `attach` command. It is called without the session's lock. */
#pragma once

#include "fs/daemon/session/caller.h"
#include "fs/daemon/session/session.h"
#include "lib/base/failure.h"

/* Finds what would refuse it, and changes nothing. Returns 0 or -errno. */
int attach_check(struct session *session, const struct caller *caller, pid_t pid,
		 struct failure *why);

/* Returns 0 once the process, or each rank below it, has joined; or -errno. */
int attach_run(struct session *session, const struct caller *caller, pid_t pid,
	       struct failure *why);

/* Whether an attach in progress lets this process join, whatever its own user's rights. */
bool attach_invites(const struct session *session, pid_t pid);
