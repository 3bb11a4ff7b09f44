/* Who is asking. The mount and the socket fill this in, and the same rules then judge both. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#define CALLER_GROUPS 256

struct caller {
	uid_t uid;
	gid_t gid;
	pid_t pid;
	size_t group_count;
	gid_t groups[CALLER_GROUPS];
	/* For long work; may be NULL. Reports thousandths done; false means the caller has left. */
	bool (*progress)(const struct caller *caller, int thousandths);
	/* Takes the results of the caller's exports; may be NULL. Returns 0 or -errno. */
	int (*deliver)(const struct caller *caller, const void *bytes, size_t size);
	void *context;
};

/* A session's owner, group and mode bits, as chmod and chgrp set them. */
struct permissions {
	uid_t owner;
	gid_t group;
	mode_t mode;
};

enum right {
	RIGHT_ENTER,   /* x: looking names up */
	RIGHT_READ,    /* r and x */
	RIGHT_CONTROL, /* w and x: commands, and joining */
	RIGHT_OWN,     /* the owner or root: faults, chmod and deletion */
};

bool caller_in_group(const struct caller *caller, gid_t group);

/* Root, or the user whose daemon this is. */
bool caller_runs_daemon(const struct caller *caller);

bool caller_may(const struct caller *caller, struct permissions permissions, enum right right);

/* From a connected socket's peer credentials. Returns 0 or -errno. */
int caller_from_socket(struct caller *caller, int fd);
