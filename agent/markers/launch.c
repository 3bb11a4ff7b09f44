/* The program's launch callbacks. No lock is held while one runs, so it may do as it likes. */
#include "agent/markers/launch.h"

#include "agent/core/base/listener.h"
#include "agent/core/base/names.h"
#include "agent/core/runtime.h"
#include "agent/faults/faults.h"

#define SUBSCRIPTIONS 16
#define BEING_CHANGED (-1)

struct subscription {
	/* 0 while free. Its store publishes the callback, which is not replaced while it runs. */
	_Atomic int id;
	gputrace_launch_callback callback;
	void *user_data;
	_Atomic uint32_t running;
};

_Atomic uint32_t agent_launch_subscribers;

static struct subscription subscriptions[SUBSCRIPTIONS];
static _Thread_local bool is_in_callback;

static void call_subscribers(const struct gputrace_launch *launch)
{
	const int saved = errno;

	agent_wrote(launch, sizeof(*launch));
	is_in_callback = true;
	for (struct subscription *one = subscriptions; one < subscriptions + SUBSCRIPTIONS; one++) {
		if (one->id <= 0)
			continue;
		/* Sequentially consistent: unsubscribe sees `running`, or this sees the id go. */
		one->running++;
		if (one->id > 0)
			one->callback(launch, one->user_data);
		one->running--;
	}
	is_in_callback = false;
	errno = saved;
}

void agent_before_launch(const struct gputrace_launch *launch)
{
	if (agent_launch_subscribers && !is_in_callback)
		call_subscribers(launch);
	if (agent_control->rule_count && agent_thread())
		faults_before_launch(launch->name);
}

void agent_before_kernel(const char *api, const struct agent_work *work, const void *kernel,
			 const void *queue)
{
	agent_before_launch(&(const struct gputrace_launch){
		.api = api,
		.name = agent_name_text(work->name),
		.kernel = kernel,
		.queue = queue,
		.grid = {work->grid[0], work->grid[1], work->grid[2]},
		.block = {work->block[0], work->block[1], work->block[2]},
	});
}

AGENT_EXPORT int gputrace_agent_subscribe(gputrace_launch_callback callback, void *user_data)
{
	static _Atomic unsigned serial;

	for (int i = 0; callback && agent_enabled() && i < SUBSCRIPTIONS; i++) {
		struct subscription *one = &subscriptions[i];
		int free_id = 0;

		if (one->running ||
		    !atomic_compare_exchange_strong(&one->id, &free_id, BEING_CHANGED))
			continue;

		const int id =
			(int)(serial++ % (INT_MAX / SUBSCRIPTIONS - 1) + 1) * SUBSCRIPTIONS + i;

		one->callback = callback;
		one->user_data = user_data;
		one->id = id;
		agent_launch_subscribers++;
		runtimes_subscribed();
		return id;
	}
	return 0;
}

AGENT_EXPORT void gputrace_agent_unsubscribe(int subscription)
{
	struct subscription *one = &subscriptions[(unsigned)subscription % SUBSCRIPTIONS];

	if (subscription <= 0 ||
	    !atomic_compare_exchange_strong(&one->id, &subscription, BEING_CHANGED))
		return;
	agent_launch_subscribers--;
	for (uint32_t running; !is_in_callback && (running = one->running);)
		futex_wait(&one->running, running, 50 * NS_PER_US);
	one->id = 0;
}

AGENT_EXPORT const char *gputrace_agent_kernel_name(const void *kernel)
{
	return kernel && agent_enabled() ? runtimes_kernel_name(kernel) : NULL;
}

static void forked(void)
{
	for (int i = 0; i < SUBSCRIPTIONS && !is_in_callback; i++)
		subscriptions[i].running = 0;
}

AGENT_LISTENER = {.forked = forked};
