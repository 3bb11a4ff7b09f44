/* Runs a program with a user's rights, so that the daemon never lends its own. */
#pragma once

#include "fs/daemon/session/caller.h"
#include "lib/base/failure.h"
#include "lib/client/helper.h"

struct helper {
	pid_t pid;
	int socket; /* SOCK_SEQPACKET, and blocking */
};

/* `program` is below the prefix, and `mode` is its argument or NULL. Returns 0 or -errno. */
int helper_start(struct helper *helper, const char *program, const char *mode,
		 const struct caller *user, struct failure *why);

/* Closes the socket and waits for the program's end, which it may hasten by SIGKILL. */
void helper_end(struct helper *helper, bool kills);

/* Kills it without waiting, for one that may be stuck in a driver. */
void helper_abandon(struct helper *helper);
