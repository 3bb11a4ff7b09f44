/* Taking the caller's place, so that the kernel decides what may be read or traced. */
#pragma once

#include <stdbool.h>

#include "lib/base/failure.h"
#include "lib/client/helper.h"

/* The daemon's first message. False if something else has started us. */
bool receive_user(struct helper_user *user);

/* Gives up, for good, all that the caller lacks. */
int become_caller(const struct helper_user *caller, struct failure *why);

/* Our number for the process that the caller knows as `pid`, or 0; and the other way. */
pid_t pid_from_caller(pid_t pid);
pid_t pid_for_caller(pid_t pid);
