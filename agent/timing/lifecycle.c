#include "agent/timing/lifecycle.h"

#include <string.h>

#include "agent/core/runtime.h"
#include "agent/timing/collect.h"

static struct gpu_runtime *_Atomic runtimes[API_COUNT];

static void each(void (*visit)(struct gpu_runtime *runtime))
{
	for (unsigned api = 0; api < API_COUNT; api++) {
		struct gpu_runtime *runtime = atomic_load(&runtimes[api]);

		if (runtime)
			visit(runtime);
	}
}

static void collect_done(struct gpu_runtime *runtime)
{
	gpu_collect(runtime,
		    agent_control->membership == MEMBERSHIP_RELEASED ? GPU_RELEASE : GPU_POLL);
}

static void collect_last(struct gpu_runtime *runtime)
{
	gpu_collect(runtime, GPU_EXIT);
}

/* The parent's markers mean nothing in the child, and its lists may be half changed. */
static void start_afresh(struct gpu_runtime *runtime)
{
	const size_t state = offsetof(struct gpu_runtime, collect_lock);

	memset((char *)runtime + state, 0, sizeof(*runtime) - state);
}

static void leave_session(struct gpu_runtime *runtime)
{
	atomic_fetch_add(&runtime->detaches, 1);
}

static void poll_all(void)
{
	each(collect_done);
}

/* `stop` returns once all that has completed is readable. */
static void apply(uint32_t sources)
{
	(void)sources;
	poll_all();
}

static void finish(void)
{
	each(collect_last);
}

static void forked(void)
{
	each(start_afresh);
}

static void released(void)
{
	each(leave_session);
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
