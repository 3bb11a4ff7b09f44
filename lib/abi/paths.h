/* Where the daemon is found. The agent uses this too, so it neither allocates nor prints. */
#pragma once

#include <limits.h>
#include <stdbool.h>

#define SYSTEM_ROOT "/run/gputrace"
#define DEFAULT_SESSION "default"
/* The host whose daemon `launch` has readied for this environment, and how to ready another. */
#define READY_HOST_VARIABLE "GPUTRACE_READY_HOST"
#define ARRIVAL_OPTION "arrive"

struct daemon_place {
	char root[PATH_MAX];
	char socket[PATH_MAX + 8];
	/* The folder in /tmp that holds both, which must be the user's alone; or empty. */
	char private_folder[32];
};

/*
 * Resolves `root`, or else GPUTRACE_ROOT, or else the user's default, to absolute paths.
 * `may_use_system` lets a user's default be a running system daemon. Returns 0, -ENAMETOOLONG,
 * or -EPERM if someone else controls the private folder.
 */
int daemon_place_find(struct daemon_place *place, const char *root, bool may_use_system);

/* Makes the private folder, if there is to be one. Returns 0 or -errno. */
int daemon_place_prepare(const struct daemon_place *place);

/* GPUTRACE_SESSION, or the default. */
const char *session_from_environment(void);

#define SESSION_NAME_RULE "1-64 of A-Z a-z 0-9 . _ -, starting with a letter or digit"
bool session_name_is_valid(const char *name);

/* A variable's value, or NULL if it is unset or empty. */
const char *environment_value(const char *name);
