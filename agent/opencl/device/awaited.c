#include "agent/opencl/device/awaited.h"

#include "agent/core/wait.h"

static bool holds_up_more(const struct opencl_oldest *a, const struct opencl_oldest *b)
{
	return a->started != b->started ? a->started : a->age < b->age;
}

/* A queue whose own kernel is not under way waits, through events, for another queue's. */
static uint32_t kernel_awaited(const struct opencl_queue *queue)
{
	const struct opencl_oldest *best = queue && queue->oldest.name ? &queue->oldest : NULL;

	if (best && best->started)
		return best->name;
	for (const struct opencl_queue *other = opencl_queues; other; other = other->next)
		if (other->oldest.name && (!best || holds_up_more(&other->oldest, best)))
			best = &other->oldest;
	return best ? best->name : NAME_NONE;
}

void opencl_target_queue(struct agent_thread *thread, const struct opencl_queue *queue)
{
	*agent_wait_targets(thread) = (struct wait_target){
		.kind = TARGET_KERNEL,
		.name = queue ? kernel_awaited(queue) : NAME_NONE,
		.comm = (uintptr_t)queue,
	};
}

static const struct opencl_queue *queue_at(uint64_t address)
{
	const struct opencl_queue *queue = opencl_queues;

	while (queue && (uintptr_t)queue != address)
		queue = queue->next;
	return queue;
}

/*
 * The waiting thread may begin another wait at any moment, so the name is replaced only if it has
 * not changed. If the new wait is for a kernel of the same name, the next refresh corrects it.
 */
static void refresh_wait(struct shared_wait *wait)
{
	struct wait_target *target = &wait->targets[0];

	if (!atomic_load_explicit(&wait->flags, memory_order_acquire))
		return;

	uint32_t named = CMM_LOAD_SHARED(target->name);

	if (CMM_LOAD_SHARED(wait->api) != API_OPENCL ||
	    CMM_LOAD_SHARED(target->kind) != TARGET_KERNEL)
		return;

	const struct opencl_queue *queue = queue_at(CMM_LOAD_SHARED(target->comm));

	if (queue)
		__atomic_compare_exchange_n(&target->name, &named, kernel_awaited(queue), false,
					    __ATOMIC_RELAXED, __ATOMIC_RELAXED);
}

void opencl_refresh_waits(void)
{
	if (!agent_thread())
		return;

	const uint32_t used = agent_page->status.threads_used;

	for (uint32_t i = 0; i < used && i < LIMIT_THREADS; i++)
		refresh_wait(&agent_page->threads[i].wait);
}
