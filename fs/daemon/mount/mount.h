/* The FUSE mount. */
#pragma once

#include "lib/base/failure.h"

/* Detaches what a killed daemon left at the root. Returns 0, or -errno with the reason. */
int mount_clear_stale(struct failure *why);

/* Mounts the root and serves it on threads of its own. Returns 0, or -errno with the reason. */
int mount_start(struct failure *why);
void mount_stop(void);

/* Notes why there is no mount. */
void mount_set_problem(const char *text);

/* Returns 0 while the root is mounted, or -ENODEV with the reason. */
int mount_check(struct failure *why);
