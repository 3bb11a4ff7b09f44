/* The daemon's own code inside a test's process, with a scratch store and no mount. */
#pragma once

#include <string.h>

#include "fs/daemon/cluster/commands.h"
#include "fs/daemon/files/follow.h"
#include "fs/daemon/files/registry.h"
#include "fs/daemon/ingest/collector.h"
#include "fs/daemon/session/access.h"
#include "fs/daemon/session/daemon.h"
#include "tests/unit/scratch.h"

static inline void start_inner_daemon(void)
{
	daemon_learn_machine();
	this_daemon.store = scratch_folder();
	REQUIRE(!follow_start());
}

static inline void command(struct session *session, const char *text)
{
	const struct caller owner = {.uid = access_get(session->access).owner};
	struct failure why;

	REQUIRE(!commands_run(session, &owner, text, strlen(text), &why));
}

static inline struct session *started_session(const char *name, uid_t owner)
{
	struct session *session;
	struct failure why;

	REQUIRE(!registry_create(&session, name, &(struct caller){.uid = owner}, &why));
	command(session, "start");
	return session;
}
