/* Taking a process into a session, or back into it. */
#pragma once

#include "fs/daemon/session/caller.h"
#include "fs/daemon/session/keeper/keeper.h"
#include "fs/daemon/session/session.h"
#include "lib/abi/event.h"
#include "lib/abi/wire.h"
#include "lib/base/failure.h"

/* What an agent brings when it connects. */
struct applicant {
	int socket;
	const struct caller *caller;
	const struct wire_hello *hello;
	int page_fd;
	int obstacle; /* the errno that kept it from making a page, or 0 */
};

/*
 * Without the session's lock. Whether this very process was taken in before and has not left, by
 * its pid and its random key. It may then come back, though its user could not have it join.
 */
bool admit_knows(struct session *session, const struct applicant *applicant);

/*
 * Without the session's lock. On success it has answered, and the process has taken over the
 * socket. Returns 0, or -errno with the reason, which is in `log` too.
 */
int admit_process(struct session *session, const struct applicant *applicant, struct failure *why);

/*
 * With the lock. If an earlier daemon's process has ended, this takes its page and rings from the
 * keeper, and records the rest of its life. Then it returns KEPT_WHOLE.
 */
enum keeping admit_departed(struct session *session, const struct process_info *info);
