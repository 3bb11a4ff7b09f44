/* Carrying out the commands of `ctl`. */
#pragma once

#include "fs/daemon/session/session.h"

/*
 * Checks every line, then applies each, here and on the session's other nodes. Without the lock.
 * Returns 0, or -errno with the reason, which is in `log` too.
 */
int control_run(struct session *session, const struct caller *caller, const char *bytes,
		size_t size, struct failure *why);

/* The same on this node only, for a head's commands. */
int control_run_here(struct session *session, const struct caller *caller, const char *bytes,
		     size_t size, struct failure *why);

/* As `exit`, on this node. Without the lock. */
void control_exit(struct session *session);

/* As `stop`, without waiting for the agents. With the lock. */
void control_stop(struct session *session);
