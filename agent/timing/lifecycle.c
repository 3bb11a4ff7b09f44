#include "agent/timing/lifecycle.h"

#include <string.h>

#include "agent/core/runtime.h"
#include "agent/timing/collect.h"

static struct gpu_runtime *_Atomic runtimes[API_COUNT]; /* each is set once */

static void collect_all(enum gpu_occasion occasion)
{
	for (unsigned api = 0; api < API_COUNT; api++)
		if (runtimes[api])
			gpu_collect(runtimes[api], occasion);
}

static void poll_all(void)
{
	collect_all(agent_control->membership == MEMBERSHIP_RELEASED ? GPU_RELEASE : GPU_POLL);
}

/* `stop` returns once all that has completed is readable. */
static void apply(uint32_t sources)
{
	(void)sources;
	poll_all();
}

static void finish(void)
{
	collect_all(GPU_EXIT);
}

/* The parent's markers mean nothing in the child, and its lists may be half changed. */
static void forked(void)
{
	const size_t state = offsetof(struct gpu_runtime, collect_lock);

	for (unsigned api = 0; api < API_COUNT; api++)
		if (runtimes[api])
			memset((char *)runtimes[api] + state, 0,
			       sizeof(struct gpu_runtime) - state);
}

/* After a detach, their ends are not seen. */
static void forget_captures(struct gpu_runtime *runtime)
{
	pthread_mutex_lock(&runtime->lock);
	for (struct gpu_queue *queue = runtime->queues; queue; queue = queue->next)
		queue->capturing = false;
	runtime->captures = 0;
	pthread_mutex_unlock(&runtime->lock);
}

static void released(void)
{
	for (unsigned api = 0; api < API_COUNT; api++) {
		if (!runtimes[api])
			continue;
		runtimes[api]->detaches++;
		forget_captures(runtimes[api]);
	}
}

void gpu_enlist(struct gpu_runtime *runtime)
{
	static const struct agent_runtime lifecycle = {.forked = forked, .released = released};

	if (atomic_load(&runtime->enlisted))
		return;
	atomic_store(&runtimes[runtime->api->id], runtime);
	agent_add_runtime(&lifecycle);
	atomic_store(&runtime->enlisted, true);
}

/* The runtime has started by now, so `finish` runs before the exit handlers that take it down. */
void gpu_start_collecting(struct gpu_runtime *runtime)
{
	static const struct agent_runtime collector = {
		.apply = apply,
		.poll = poll_all,
		.finish = finish,
	};

	if (atomic_load(&runtime->collecting))
		return;
	agent_add_runtime(&collector);
	atomic_store(&runtime->collecting, true);
}
