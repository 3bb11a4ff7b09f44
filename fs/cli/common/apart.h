/* Doing in a child process what may crash or hang: loading a driver, or asking the daemon. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "lib/abi/paths.h"

/*
 * Returns whether `work` came to its end in time. Even if it did not, what it had written to the
 * `size` bytes of `state` is copied back. Nothing else that it changes in memory is.
 */
bool finish_apart(void (*work)(void *state), void *state, size_t size, int64_t timeout_ns);

/* Whether a daemon listens there, but does not answer in time. */
bool daemon_is_stuck(const struct daemon_place *place, int64_t timeout_ns);
