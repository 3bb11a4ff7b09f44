/*
 * Where commands enter a session. Every line is checked before any is applied. Each is called
 * without any lock, and returns 0, or -errno with the reason, which is in `log` too.
 */
#pragma once

#include "fs/daemon/session/caller.h"
#include "fs/daemon/session/session.h"
#include "lib/base/failure.h"
#include "lib/client/relay.h"

/* On this node and on the session's others. */
int commands_run(struct session *session, const struct caller *caller, const char *bytes,
		 size_t size, struct failure *why);

/* Only finds what would refuse them now. */
int commands_check(struct session *session, const struct caller *caller, const char *bytes,
		   size_t size, struct failure *why);

/* As commands_run, unless the last of these had the same key: each rank's `launch` sends them. */
int commands_run_once(struct session *session, const struct caller *caller, const char *text,
		      uint64_t key, struct failure *why);

/* A head's commands or setup, on this node alone. */
int commands_obey(struct session *session, const struct caller *caller, enum obedience obedience,
		  const char *text, struct failure *why);
