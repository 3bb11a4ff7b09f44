#include "agent/opencl/runtime.h"

#include "agent/core/runtime.h"
#include "agent/opencl/device/awaited.h"
#include "agent/opencl/device/collect.h"
#include "agent/opencl/device/timeline.h"
#include "agent/opencl/kernel.h"
#include "agent/opencl/memory.h"

_Atomic uint32_t opencl_registered = UINT32_MAX;

static void apply(uint32_t sources)
{
	(void)sources;
	for (struct opencl_queue *queue = opencl_queues; queue; queue = queue->next)
		opencl_collect(queue, COLLECT_NOW);
	if (agent_control->membership == MEMBERSHIP_RELEASED)
		opencl_abandon_commands(true);
}

static void poll_queues(void)
{
	for (struct opencl_queue *queue = opencl_queues; queue; queue = queue->next)
		opencl_collect(queue, opencl_keeps_order(queue) ? COLLECT_FINISHED : COLLECT_ALL);
	opencl_refresh_waits();
}

static void forked(void)
{
	opencl_queues_forked();
	opencl_timeline_forked();
	opencl_memory_forked();
}

/* A detach takes the hooks away, so a handle may stand for something else by the next attach. */
static void released(void)
{
	if (agent_was_attached())
		opencl_generation++;
}

static const struct agent_runtime runtime = {
	.apply = apply,
	.poll = poll_queues,
	.finish = opencl_collect_at_exit,
	.forked = forked,
	.released = released,
	.kernel_name = opencl_known_kernel_name,
};

void opencl_register(void)
{
	const uint32_t epoch = agent_epoch;

	agent_add_runtime(&runtime);
	agent_saw_api(API_OPENCL);
	opencl_registered = epoch;
}

/* Only now is it too late: the program's own exit handlers may still have called clFinish. */
__attribute__((destructor)) static void count_unfinished(void)
{
	opencl_abandon_commands(false);
}
