/* Who is asking. The mount and the socket fill this in, and the same rules then judge both. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "lib/abi/clock.h"

#define CALLER_GROUPS 256
/* How often a wait asks whether its caller has left. */
#define CALLER_POLL_NS (100 * NS_PER_MS)

struct caller {
	uid_t uid;
	gid_t gid;
	pid_t pid;
	size_t group_count;
	gid_t groups[CALLER_GROUPS];
	int64_t held_ns; /* how long its commands were held back for the rest of their line */
	/* For long work; may be NULL. Reports thousandths done; false means the caller has left. */
	bool (*progress)(const struct caller *caller, int thousandths);
	/* Takes the results of the caller's exports; may be NULL. Returns 0 or -errno. */
	int (*deliver)(const struct caller *caller, const void *bytes, size_t size);
	void *context;
};

/* It also tells the caller of the progress. A NULL caller never leaves. */
static inline bool caller_has_left(const struct caller *caller, int thousandths)
{
	return caller && caller->progress && !caller->progress(caller, thousandths);
}

bool caller_in_group(const struct caller *caller, gid_t group);

/* Root, or the user whose daemon this is. */
bool caller_runs_daemon(const struct caller *caller);

/* From a connected socket's peer credentials. Returns 0 or -errno. */
int caller_from_socket(struct caller *caller, int fd);
