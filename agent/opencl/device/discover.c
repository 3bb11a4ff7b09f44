#include "agent/opencl/device/discover.h"

#include "agent/core/base/names.h"
#include "agent/opencl/device/collect.h"

static _Atomic int64_t queues_seen;

static void describe(struct opencl_queue *queue, struct opencl_device *device,
		     cl_command_queue_properties properties, bool is_new)
{
	if (is_new || queue->device != device) {
		queue->id = ++queues_seen;
		queue->device = device;
		queue->last_end = queue->last_device_end = 0;
		queue->hides_profiling = false;
		queue->is_shared = false;
	}
	queue->in_order = !(properties & CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE);
	queue->profiled = properties & CL_QUEUE_PROFILING_ENABLE;
	queue->hides_profiling = queue->profiled && opencl_hides_profiling(queue);
	queue->generation = opencl_generation;
}

struct opencl_queue *opencl_learn_queue(cl_command_queue handle, bool is_new)
{
	const cl_icd_dispatch *real = opencl_real();
	cl_command_queue_properties properties;
	cl_device_id id;

	if (!handle ||
	    real->clGetCommandQueueInfo(handle, CL_QUEUE_DEVICE, sizeof(id), &id, NULL) ||
	    real->clGetCommandQueueInfo(handle, CL_QUEUE_PROPERTIES, sizeof(properties),
					&properties, NULL))
		return NULL;

	struct opencl_device *device;
	struct opencl_queue *queue = opencl_add_queue(handle, id, &device);

	if (!queue) {
		agent_log("OpenCL: out of memory, so a queue's commands are not traced");
		return NULL;
	}
	/* An earlier queue with this handle may have left commands: record them as its own. */
	opencl_collect(queue, COLLECT_ALL);
	if (!opencl_collector_enter(queue, true))
		return NULL;
	describe(queue, device, properties, is_new);
	opencl_collector_leave(queue);
	return queue;
}

struct opencl_queue *opencl_queue_of(cl_command_queue handle)
{
	struct opencl_queue *queue = opencl_known_queue(handle);

	if (caa_likely(queue && queue->generation == opencl_generation))
		return queue;
	queue = opencl_learn_queue(handle, false);
	if (queue && !queue->profiled)
		agent_log("OpenCL: a queue was made without profiling before tracing began, so its "
			  "commands have host timing");
	return queue;
}
