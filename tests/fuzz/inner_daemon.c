/*
 * For the targets that run the daemon. It takes the place of attach.c, since a made-up PID must
 * never reach a real process.
 */
#include "tests/unit/inner_daemon.h"

#include <errno.h>

#include "fs/daemon/control/attach.h"
#include "fs/daemon/control/control.h"
#include "tests/fuzz/fuzz.h"

int attach_check(struct session *session, const struct caller *caller, pid_t pid,
		 struct failure *why)
{
	return attach_run(session, caller, pid, why);
}

int attach_run(struct session *session, const struct caller *caller, pid_t pid, struct failure *why)
{
	(void)session, (void)caller;
	return FAIL(why, ESRCH, "a fuzzer has no process %d", pid);
}

bool attach_invites(const struct session *session, pid_t pid)
{
	(void)session, (void)pid;
	return false;
}

void remove_sessions(void)
{
	struct session_list list = registry_list();
	struct failure why;

	for (size_t i = 0; i < list.count; i++) {
		control_exit(list.sessions[i]);
		REQUIRE(!registry_remove(list.sessions[i], &(struct caller){.uid = 0}, &why));
	}
	session_list_free(&list);
}
