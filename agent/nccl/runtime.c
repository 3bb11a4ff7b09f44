#include "agent/nccl/runtime.h"

#include "agent/core/base/names.h"
#include "agent/core/runtime.h"
#include "agent/core/unseen.h"
#include "agent/core/wait.h"
#include "agent/cuda/follow.h"
#include "agent/nccl/flights.h"
#include "agent/nccl/operations.h"

static bool is_fork;
static bool has_watcher; /* nccl_lock protects it */

bool nccl_is_fork(void)
{
	return is_fork;
}

static struct agent_thread *thread_if_joined(void)
{
	return atomic_load(&agent_control->membership) == MEMBERSHIP_JOINED ? agent_thread() : NULL;
}

/* A thread of its own, since the worker calls CUPTI, which can block behind a stuck kernel. */
static void *watch(void *unused)
{
	const struct timespec pause = timespec_of(AGENT_POLL_NS);

	for (bool goes_on = true; goes_on; nanosleep(&pause, NULL)) {
		struct agent_thread *thread = thread_if_joined();

		pthread_mutex_lock(&nccl_lock);
		if (thread)
			nccl_flights_watch(thread);
		goes_on = has_watcher = thread;
		pthread_mutex_unlock(&nccl_lock);
	}
	return unused;
}

static void start_watcher(void)
{
	pthread_t watcher;

	if (has_watcher)
		return;
	has_watcher = !agent_spawn(&watcher, "gputrace-nccl", watch, NULL);
	if (has_watcher)
		pthread_detach(watcher);
	else
		agent_unseen(API_NCCL, "`hang` cannot follow it, as no thread can be started");
}

static void apply(uint32_t sources)
{
	const struct agent_thread *thread = thread_if_joined();

	(void)sources;
	pthread_mutex_lock(&nccl_lock);
	nccl_operations_retire(!thread);
	nccl_comms_follow(thread);
	if (thread)
		start_watcher();
	pthread_mutex_unlock(&nccl_lock);
}

static void poll_operations(void)
{
	pthread_mutex_lock(&nccl_lock);
	nccl_operations_retire(false);
	pthread_mutex_unlock(&nccl_lock);
}

static void finish(void)
{
	cuda_collect();
	pthread_mutex_lock(&nccl_lock);
	nccl_operations_retire(true);
	pthread_mutex_unlock(&nccl_lock);
}

static void forked(void)
{
	pthread_mutex_init(&nccl_lock, NULL);
	is_fork = true;
}

struct agent_thread *nccl_start(void)
{
	static const struct agent_runtime runtime = {
		.apply = apply, .poll = poll_operations, .finish = finish, .forked = forked};

	if (!agent_enabled() || is_fork)
		return NULL;
	struct agent_thread *thread = agent_thread();

	agent_saw_api(API_NCCL);
	agent_add_runtime(&runtime);
	pthread_mutex_lock(&nccl_lock);
	if (thread)
		start_watcher();
	pthread_mutex_unlock(&nccl_lock);
	return thread;
}
