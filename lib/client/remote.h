/* What the head tells a program that mpirun starts on another node, as one word of its command. */
#pragma once

#include "lib/abi/paths.h"
#include "lib/base/buffer.h"
#include "lib/base/failure.h"

/* What passes through any number of shells, or none, unchanged. */
#define SHELL_SAFE "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789/._-"

/* It holds GPUTRACE_ROOT, GPUTRACE_STORE, GPUTRACE_FAULTS and `setup`. The caller frees it. */
char *remote_word(const struct daemon_place *place, const char *setup);

/*
 * Takes the head's variables where this node sets none, finds the place and starts the daemon.
 * `setup` may be NULL. Returns 0 or -errno.
 */
int remote_arrive(const char *word, struct daemon_place *place, struct buffer *setup,
		  struct failure *why);
