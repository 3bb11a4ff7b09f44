/* Taking the caller's place, so that the kernel decides what may be traced. */
#pragma once

#include "lib/client/attach.h"

/* Gives up, for good, all that the caller lacks. */
int become_caller(const struct attach_caller *caller, struct failure *why);

/* Our number for the process that the caller knows as `pid`, or 0; and the other way. */
pid_t pid_from_caller(pid_t pid);
pid_t pid_for_caller(pid_t pid);
