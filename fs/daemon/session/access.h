/* Who may do what to a session. It takes no lock, so that a busy session delays no stranger. */
#pragma once

#include "fs/daemon/session/caller.h"
#include "lib/base/failure.h"

/* As chmod and chgrp set them. */
struct permissions {
	uid_t owner;
	gid_t group;
	mode_t mode;
};

enum right {
	RIGHT_NONE,
	RIGHT_ENTER,   /* x: looking names up */
	RIGHT_READ,    /* r and x */
	RIGHT_CONTROL, /* w and x: commands, and joining */
	RIGHT_OWN,     /* the owner or root: faults, chmod and deletion */
};

struct access;

/* Private to its owner. It keeps `session_name` for its refusals. Free it with free(). */
struct access *access_new(const char *session_name, uid_t owner, gid_t group);

struct permissions access_get(const struct access *access);

/* With the session's lock. The owner changes only while the session is being loaded. */
void access_set(struct access *access, struct permissions permissions);

/* Returns 0, or -EACCES or -EPERM with the reason. */
int access_check(const struct access *access, const struct caller *caller, enum right right,
		 struct failure *why);
