#include "agent/core/session/join.h"

#include "agent/core/base/environment.h"
#include "agent/core/session/link.h"
#include "agent/core/session/pages.h"
#include "agent/core/session/rings.h"
#include "agent/core/session/worker.h"

/* On the link thread. */
static void leave_session(void)
{
	worker_stop();

	agent_lock(&state_lock);
	agent_state = AGENT_UNTRACED;
	agent_epoch++;
	rings_free(false);
	pages_unshare();
	agent_unlock(&state_lock);
}

static int join(void)
{
	const int error = access(agent_target.socket, F_OK) ? -errno : link_start(leave_session);

	if (error)
		pages_unshare();
	agent_traced_pid = getpid();
	agent_state = error ? AGENT_UNTRACED : AGENT_TRACED;
	agent_epoch++;
	worker_start_if_needed();
	return error;
}

void join_once(void)
{
	/* Static, as the program's thread may have a small stack. The lock guards it. */
	static struct daemon_place place;

	if (agent_state != AGENT_UNTRIED)
		return;
	if (agent_enabled() && !agent_target.socket[0] &&
	    !daemon_place_find(&place, agent_target.root[0] ? agent_target.root : NULL, true))
		copy_text(agent_target.socket, sizeof(agent_target.socket), place.socket);
	if (agent_enabled())
		join();
	else
		agent_state = AGENT_UNTRACED;
}

int agent_join_attached(const char *socket_path, const char *session)
{
	const int saved = errno;
	int error = -EALREADY;

	agent_enabled();
	agent_lock(&state_lock);
	if (agent_state != AGENT_TRACED) {
		agent_target.is_disabled = false;
		agent_target.was_attached = true;
		copy_text(agent_target.socket, sizeof(agent_target.socket), socket_path);
		copy_text(agent_target.session, sizeof(agent_target.session), session);
		error = join();
	}
	agent_unlock(&state_lock);
	errno = saved;
	return error;
}
