/*
 * Carrying out the commands of `ctl` on this node. cluster/commands.c calls these steps in turn,
 * and passes each command on to the other nodes. All are called without the session's lock.
 */
#pragma once

#include "fs/daemon/session/caller.h"
#include "fs/daemon/session/session.h"
#include "lib/ctl/command.h"

/* Commands that came together, and are all checked before the first is applied. */
struct script {
	struct session *session;
	const struct caller *caller;
	struct failure *why; /* the reason, whenever a step returns -errno */
	struct command_list list;
	size_t rules_reserved;
	bool keeps_pauses;  /* its `start` is one rank's, and does not speak for the others */
	bool is_for_others; /* it is meant for nodes whose hardware may differ from this one's */
};

/* Parses and checks the commands. The caller has the right to control the session. */
int control_begin(struct script *script, const char *bytes, size_t size);

/* It is brief, except for `attach` and `export`. */
int control_apply(struct script *script, const struct command *command);

/* Waits for the agents to follow a command that was applied. */
void control_await(struct session *session, const struct command *command);

/* After `exit`, once the other nodes' events are in: the store gets its last block. */
void control_make_final(struct session *session);

/* Follows control_begin, whatever that returned. It logs an `error`, and returns it. */
int control_end(struct script *script, int error);

/* All the steps of an `exit`. */
void control_exit(struct session *session);
