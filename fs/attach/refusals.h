/* Why a process cannot be attached to, and the fix. Each returns 0, or -errno with the reason. */
#pragma once

#include "fs/inspect/target.h"
#include "lib/client/attach.h"

/* That the PID which the caller gave is a process, and the caller's own. */
int check_named_process(pid_t pid, pid_t as_given, struct failure *why);

/* Opens it, and changes nothing in it. -EALREADY if a session has it. Close it in any case. */
int open_target(struct target *target, pid_t pid, const struct attach_request *request,
		struct failure *why);

/* For an error from ptrace or from the target's memory. */
int explain_lost_target(const struct target *target, int error, struct failure *why);
