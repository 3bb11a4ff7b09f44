/* What a session's drain gives back once no process runs. */
#pragma once

#include <stdbool.h>

#include "fs/daemon/session/session.h"

/*
 * With the session's lock. It waits for the session to have been quiet for a while, unless that has
 * exited. Returns whether all is at rest; if not, it is worth trying again.
 */
bool ingest_rest(struct session *session);
