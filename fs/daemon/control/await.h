/*
 * Waiting for agents to follow a command. Both are called with the session's lock, and let go of it
 * while they wait. An agent that is suspended or silent is named in `log`, and holds up nobody.
 */
#pragma once

#include "fs/daemon/session/session.h"

enum await_what {
	AWAIT_RUNTIMES, /* those that must be told; the rest read the page at each call */
	AWAIT_LINK,	/* the thread that makes the rings and follows the rules */
};

void await_agents(struct session *session, enum await_what what);

/* Returns once every released process has ended. */
void await_released(struct session *session);
