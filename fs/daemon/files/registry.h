/* The daemon's sessions. Each that it gives out carries a reference for the caller. */
#pragma once

#include "fs/daemon/files/lifetime.h"

/* Recovers the sessions in the store, and says which it cannot. */
void registry_load(void);

/* Stores what the rings hold, and keeps every lock for good: the daemon is about to end. */
void registry_freeze(void);

/* NULL if there is none. */
struct session *registry_find_serial(uint32_t serial);

/* Each returns 0, or -errno with the reason and no session. */
int registry_open(struct session **session, const char *name, struct failure *why);
int registry_create(struct session **session, const char *name, const struct caller *caller,
		    struct failure *why);
int registry_open_or_create(struct session **session, const char *name, const struct caller *caller,
			    struct failure *why);
int registry_remove(struct session *session, const struct caller *caller, struct failure *why);

/* Whether one of those has given out a session since the last call; or it waits for that. */
bool registry_was_used(bool waits);

/* Sorted by name. */
struct session_list {
	struct session **sessions;
	size_t count;
};
struct session_list registry_list(void);
void session_list_free(struct session_list *list);
