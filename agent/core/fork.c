/* Keeping the core whole across a fork, and starting afresh in the child. */
#include "agent/core/base/listener.h"
#include "agent/core/base/map.h"
#include "agent/core/base/names.h"
#include "agent/core/runtime.h"
#include "agent/core/session/link.h"
#include "agent/core/session/pages.h"

static void before_fork(void)
{
	agent_lock(&state_lock);
	pthread_mutex_lock(&rings_lock);
	agent_lock(&names_lock);
	pthread_mutex_lock(&maps_lock);
	urcu_bp_before_fork();
}

static void unlock_after_fork(void)
{
	pthread_mutex_unlock(&maps_lock);
	agent_unlock(&names_lock);
	pthread_mutex_unlock(&rings_lock);
	agent_unlock(&state_lock);
}

static void in_parent(void)
{
	urcu_bp_after_fork_parent();
	unlock_after_fork();
}

/* The child is a process of its own, which joins if and when it uses a runtime. */
static void in_child(void)
{
	const int saved = errno;

	urcu_bp_after_fork_child();
	unlock_after_fork();
	if (agent_state == AGENT_TRACED) {
		agent_state = AGENT_UNTRIED;
		rings_free(true);
		pages_unshare();
	}
	agent_epoch++;
	link_forked();
	threads_forked();
	names_forked();
	identity_forked();
	worker_forked();
	for (const struct agent_listener *one = listeners; one < listeners_end; one++)
		if (one->forked)
			one->forked();
	errno = saved;
}

__attribute__((constructor)) static void set_up(void)
{
	const int saved = errno;

	agent_enabled();
	pthread_atfork(before_fork, in_parent, in_child);
	watch_for_ending();
	errno = saved;
}
