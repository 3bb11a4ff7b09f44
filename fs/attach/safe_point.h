/* Finding a thread that can call pthread_create from where it is. */
#pragma once

#include "fs/inspect/target.h"
#include "fs/inspect/tracee.h"

/* Stops one thread at a time until one is safe, and leaves that one stopped. */
int stop_at_safe_point(struct target *target, struct tracee *tracee, struct failure *why);
