/*
 * What leads to a process's binaries even after it has ended, or its program has been deleted. The
 * daemon reads nothing through these descriptors: it passes them on, and the user's rights decide.
 */
#pragma once

#include <stdatomic.h>

#include "fs/daemon/session/caller.h"
#include "lib/client/sites.h"

struct subject {
	_Atomic unsigned holders;
	struct caller caller;
	int files[SITES_FILES]; /* or -1; there is a root only in another mount namespace */
	int mounts;		/* keeps that namespace whole */
};

struct subject *subject_new(const struct caller *caller);
struct subject *subject_hold(struct subject *subject);

/* NULL is none. */
void subject_release(struct subject *subject);
