/* Another program, with pipes for its stdin and stdout. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "lib/base/buffer.h"
#include "lib/base/failure.h"

struct piped {
	pid_t pid;	   /* 0 once it has been waited for */
	int input, output; /* our ends, which do not block; -1 once closed */
	pid_t group;	   /* of one that is detached, which has no `pid` */
};

enum piped_flag {
	PIPED_TAKES_ERRORS = 1, /* its stderr goes to its output, and else to ours */
	/*
	 * It is in no terminal's session and is not our descendant, so it misses the signals of
	 * Ctrl-C and of a batch system that goes by parentage. Its end is the end of its output.
	 */
	PIPED_DETACHED = 2,
};

/* Returns 0, or -errno. */
int piped_start(struct piped *child, const char *const *command, char *const *environment,
		unsigned flags, struct failure *why);

/* Appends some of what `*fd` has. At the end it closes that, and sets it to -1. */
void piped_read(int *fd, struct buffer *out);

void piped_close(int *fd);

/* Waits for it, with SIGTERM at the deadline and SIGKILL later. Gives its status as a shell does.
 */
int piped_end(struct piped *child, int64_t deadline_ns);

/* Runs a program for its output. If it fails, the reason is the first line of that. */
int piped_ask(const char *const *command, struct buffer *out, struct failure *why);
