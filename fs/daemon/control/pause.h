/*
 * A program's MPI_Pcontrol, which speaks for one rank. The session records while any rank wants
 * that, so one rank's pause never costs a slower one its events.
 */
#pragma once

#include <stdbool.h>

#include "fs/daemon/session/caller.h"
#include "fs/daemon/session/session.h"

/* Called without the session's lock. It returns once the process with that key has followed. */
void pause_set(struct session *session, const struct caller *caller, uint64_t key, bool pauses);
