/*
 * The daemon's part of `save` and `open`. It sees frames on a blocking socket, never the user's
 * files. Each is called without any lock, and returns 0, or -errno with the reason.
 */
#pragma once

#include "fs/daemon/session/session.h"
#include "lib/archive/archive.h"

/* All nodes' calls in flight and stacks at one moment, in their stored forms; or empty. */
struct scene {
	struct buffer live, stacks;
};

/* Unless the scene is empty, it stands in for the present. */
int archive_send(struct session *session, int socket, enum save_scope scope,
		 const struct scene *scene, struct failure *why);

/* Into a new session, which is exited from then on. */
int archive_receive(struct session *session, int socket, struct failure *why);
