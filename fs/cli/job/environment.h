/* The variables that bring the agent into a program. The user's own settings stay. */
#pragma once

#include "fs/cli/common/cli.h"

/* Whether the loader could find the agent. Returns 0, or -errno with the reason. */
int environment_check(struct failure *why);

/* Says, and logs, which runtimes the user's own tools keep from being traced. */
void environment_warn(const struct invocation *invocation);

void environment_set(const struct invocation *invocation);
