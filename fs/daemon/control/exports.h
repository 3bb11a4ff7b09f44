/* A session's `export` command. */
#pragma once

#include "fs/daemon/session/caller.h"
#include "fs/daemon/session/session.h"
#include "lib/ctl/command.h"

/* Within the session's folder. Names that start with a dot are drafts, and are not shown. */
#define EXPORT_FOLDER "export"

/*
 * Waits for its task without the session's lock, perhaps beside another export. All
 * events are in the store by then. Returns 0 once the results are in place, or -errno.
 */
int exports_run(struct session *session, const struct caller *caller,
		const struct export_request *request, struct failure *why);

/* Clears away what an earlier daemon's death left. No export of the session may be running. */
void exports_remove_drafts(const struct session *session);
