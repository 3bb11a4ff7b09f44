#include "agent/opencl/call.h"
#include "agent/opencl/device/collect.h"
#include "agent/opencl/waiting.h"

static void finish_empty_poll(const struct opencl_call *call)
{
	opencl_target_queue(call->thread, call->queue);
	agent_wait_polled(call->thread, API_OPENCL, call->name, 0, 1);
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
