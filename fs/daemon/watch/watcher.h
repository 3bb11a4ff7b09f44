/*
 * What writes `alerts` with nobody reading: a thread that looks at the session's jobs each second.
 * It runs only while the session has processes or is a head. All is called without any lock.
 */
#pragma once

#include "fs/daemon/session/caller.h"
#include "fs/daemon/session/session.h"

/* How long a reader of alerts lets it settle. */
#define WATCHER_PATIENCE_NS (30 * NS_PER_S)

struct watcher *watcher_new(struct session *session);

/* It waits for the threads. */
void watcher_free(struct watcher *watcher);

/* After a process has joined. */
void watcher_wake(struct watcher *watcher);

/* Between these two it keeps looking, though this node may have no process. */
void watcher_hold(struct watcher *watcher);
void watcher_release(struct watcher *watcher);

/*
 * Afterwards `alerts` has the rows of all jobs that had ended, and those that the other nodes had.
 * Returns 0; -ECANCELED if the caller, which may be NULL, leaves; or -ETIME after `limit_ns`,
 * unless that is 0.
 */
int watcher_settle(struct watcher *watcher, const struct caller *caller, int64_t limit_ns);
