#include "agent/opencl/call.h"

#include <string.h>

#include "agent/opencl/device/awaited.h"
#include "agent/opencl/device/collect.h"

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

void opencl_command_prepare(struct opencl_call *call, cl_command_queue queue, cl_event **event,
			    bool blocks)
{
	if (!call->thread)
		return;
	if (blocks)
		opencl_wait_for_queue(call, queue);
	else
		call->queue = opencl_queue_of(queue);
	if (!call->queue)
		return;
	if (!*event)
		*event = &call->own_event;
	call->event = *event;
	call->ticket = opencl_enqueue_begins(call->queue);
}

void opencl_command_follow(struct opencl_call *call, struct opencl_command *command)
{
	if (!call->event)
		return;
	command->event = *call->event;
	command->status = CL_QUEUED;
	command->tid = call->thread->tid;
	command->call = call->name;
	command->age = call->start ? call->start : agent_ticks();
	command->launched = call->launched;
	command->on_host = !call->queue->profiled;
	if (call->own_event)
		call->own_event = NULL;
	else
		opencl_real()->clRetainEvent(command->event);
	if (command->batch)
		command->batch->users++;
	if (command->launched) {
		call->corr = command->corr = agent_next_corr();
		agent_expect_events(call->thread, (int64_t)opencl_command_events(command));
		if (command->on_host)
			opencl_command_watch_from_host(command);
	}
	opencl_enqueue_ends(call->queue, call->ticket, command);
	call->ticket = 0;
}

static void finish_empty_poll(const struct opencl_call *call)
{
	const struct shared_wait *wait = &call->thread->shared->wait;

	/* A loop may poll MPI too, which says more about a hang. */
	if (!wait->flags || wait->api == API_OPENCL) {
		opencl_target_queue(call->thread, call->queue);
		agent_wait_polled(call->thread, API_OPENCL, call->name, 0, 1);
	}
	agent_fold_poll(call->thread, API_OPENCL, call->name, call->start, call->end);
}

void opencl_call_finish(struct opencl_call *call, cl_int status)
{
	if (call->is_poll && status == CL_SUCCESS) {
		finish_empty_poll(call);
		return;
	}
	if (call->ticket)
		opencl_enqueue_ends(call->queue, call->ticket, NULL);
	if (call->own_event)
		opencl_real()->clReleaseEvent(call->own_event);
	/* What the program has seen finish is committed now, so that even _exit loses none. */
	if (call->blocks && call->event)
		opencl_collect(call->queue, COLLECT_FINISHED);
	agent_wait_end(call->thread);
	if (call->start)
		agent_emit(call->thread, EVENT_CALL, API_OPENCL, 0, call->name, call->start,
			   call->end,
			   (const int64_t[CALL_FIELDS]){[CALL_CORR] = call->corr,
							[CALL_ERROR] = status,
							[CALL_BYTES] = call->bytes});
}
