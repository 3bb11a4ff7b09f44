/* Counting a session's steps again from its store: after `step`, or for an old release's totals. */
#pragma once

#include "fs/daemon/session/caller.h"
#include "fs/daemon/session/session.h"
#include "lib/base/failure.h"
#include "lib/steps/pace.h"

/* These are called without the session's lock. */

/* Whether these totals lack the steps that the settings ask for. */
bool steps_are_stale(struct session *session, const struct pace *pace);

/* The caller may be NULL. Returns 0, or -errno with the reason. */
int steps_recount(struct session *session, const struct caller *caller, struct failure *why);
