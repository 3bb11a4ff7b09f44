#include <string.h>

#include "agent/opencl/device/collect.h"
#include "agent/opencl/waiting.h"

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

static void wait_for(struct opencl_call *call, struct opencl_queue *queue)
{
	opencl_collect(queue, COLLECT_IF_FREE);
	opencl_target_queue(call->thread, queue);
	call->queue = queue;
	call->blocks = true;
}

void opencl_wait_for_queue(struct opencl_call *call, cl_command_queue queue)
{
	if (call->thread)
		wait_for(call, opencl_queue_of(queue));
}

void opencl_wait_for_events(struct opencl_call *call, cl_uint count, const cl_event *events)
{
	for (cl_uint i = 0; call->thread && events && i < count && events[i]; i++) {
		if (opencl_event_status(events[i]) > CL_COMPLETE) {
			wait_for(call, opencl_queue_of_event(events[i]));
			return;
		}
	}
}

void opencl_events_finished(cl_uint count, const cl_event *events)
{
	const struct opencl_queue *previous = NULL;

	for (cl_uint i = 0; i < count; i++) {
		struct opencl_queue *queue = opencl_queue_of_event(events[i]);

		if (queue != previous)
			opencl_collect(queue, COLLECT_FINISHED);
		previous = queue;
	}
}

void opencl_event_polled(struct opencl_call *call, cl_event event, const void *value)
{
	cl_int status = CL_COMPLETE;

	if (!call->is_poll || !call->thread)
		return;
	if (value)
		memcpy(&status, value, sizeof(status));
	call->queue = opencl_queue_of_event(event);
	call->is_poll = status > CL_COMPLETE;
	if (!call->is_poll)
		opencl_collect(call->queue, COLLECT_IF_FREE);
}

static const struct opencl_queue *queue_at(uint64_t address)
{
	const struct opencl_queue *queue = opencl_queues;

	while (queue && (uintptr_t)queue != address)
		queue = queue->next;
	return queue;
}

/*
 * The waiting thread may move on at any moment. Whatever it then writes either fails the exchange
 * or comes after it, unless it waits for the same kernel again; the next refresh mends that.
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
