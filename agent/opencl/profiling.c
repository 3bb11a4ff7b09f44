#include "agent/opencl/profiling.h"

#include <stdlib.h>
#include <string.h>

#include "agent/core/base/names.h"
#include "agent/opencl/device/collect.h"
#include "agent/opencl/device/discover.h"

#define PROFILING ((cl_command_queue_properties)CL_QUEUE_PROFILING_ENABLE)
#define LIST_WORDS 64

static bool should_add_profiling(cl_command_queue_properties properties)
{
	return agent_thread() && !(properties & (PROFILING | CL_QUEUE_ON_DEVICE));
}

/* A queue that the agent left as the program asked for it. */
static cl_command_queue made_as_asked(cl_command_queue handle)
{
	const int saved = errno;
	const struct opencl_queue *queue = opencl_learn_queue(handle, true);

	if (queue && !queue->profiled && agent_thread())
		agent_log(
			"OpenCL: a queue could not be profiled, so its commands have host timing");
	errno = saved;
	return handle;
}

static cl_command_queue made_with_profiling(cl_command_queue handle,
					    const cl_queue_properties *asked, size_t words)
{
	const int saved = errno;
	struct opencl_queue *queue = opencl_learn_queue(handle, true);

	if (queue) {
		free(queue->asked);
		queue->asked = words ? calloc(words, sizeof(*asked)) : NULL;
		queue->asked_bytes = queue->asked ? words * sizeof(*asked) : 0;
		if (queue->asked)
			memcpy(queue->asked, asked, queue->asked_bytes);
		queue->hides_profiling = true;
	}
	errno = saved;
	return handle;
}

/* After a refusal, the program's own request is made, so that it gets its own error. */
cl_command_queue opencl_create_queue(cl_context context, cl_device_id device,
				     cl_command_queue_properties properties, cl_int *error)
{
	const cl_icd_dispatch *real = opencl_real();

	if (should_add_profiling(properties)) {
		cl_command_queue handle =
			real->clCreateCommandQueue(context, device, properties | PROFILING, error);

		if (handle)
			return made_with_profiling(handle, NULL, 0);
	}
	return made_as_asked(real->clCreateCommandQueue(context, device, properties, error));
}

/*
 * Fills `list` with `asked` and profiling. Returns the words in `asked`, with its terminator, or
 * -1 if it is to be left alone.
 */
static int add_profiling(cl_queue_properties list[LIST_WORDS], const cl_queue_properties *asked)
{
	int words = 0, bits = -1;

	for (; asked && asked[words]; words += 2) {
		if (words + 5 > LIST_WORDS)
			return -1;
		list[words] = asked[words];
		list[words + 1] = asked[words + 1];
		if (asked[words] == CL_QUEUE_PROPERTIES)
			bits = words + 1;
	}
	if (bits < 0) {
		list[words] = CL_QUEUE_PROPERTIES;
		bits = words + 1;
	}
	if (!should_add_profiling(list[bits]))
		return -1;
	list[bits] |= PROFILING;
	return asked ? words + 1 : 0;
}

cl_command_queue opencl_create_queue_from_list(cl_context context, cl_device_id device,
					       const cl_queue_properties *properties, cl_int *error)
{
	const cl_icd_dispatch *real = opencl_real();
	cl_queue_properties list[LIST_WORDS] = {0};
	const int words = add_profiling(list, properties);

	if (words >= 0) {
		cl_command_queue handle =
			real->clCreateCommandQueueWithProperties(context, device, list, error);

		if (handle)
			return made_with_profiling(handle, properties, (size_t)words);
	}
	return made_as_asked(
		real->clCreateCommandQueueWithProperties(context, device, properties, error));
}

cl_int opencl_set_queue_property(cl_command_queue handle, cl_command_queue_properties properties,
				 cl_bool enable, cl_command_queue_properties *old)
{
	const cl_int status =
		opencl_real()->clSetCommandQueueProperty(handle, properties, enable, old);
	struct opencl_queue *queue = opencl_known_queue(handle);

	if (status != CL_SUCCESS || !queue)
		return status;
	if (queue->hides_profiling && old)
		*old &= ~PROFILING;
	if (properties & PROFILING)
		queue->hides_profiling = false;
	queue->generation = 0;
	return status;
}

static cl_int answer_asked(const struct opencl_queue *queue, size_t size, void *value,
			   size_t *size_out)
{
	if (value && size < queue->asked_bytes)
		return CL_INVALID_VALUE;
	if (value && queue->asked)
		memcpy(value, queue->asked, queue->asked_bytes);
	if (size_out)
		*size_out = queue->asked_bytes;
	return CL_SUCCESS;
}

cl_int opencl_get_queue_info(cl_command_queue handle, cl_uint what, size_t size, void *value,
			     size_t *size_out)
{
	const cl_icd_dispatch *real = opencl_real();
	struct opencl_queue *queue = opencl_known_queue(handle);
	const bool hides = opencl_hides_profiling(queue);
	cl_int status;

	if (what == CL_QUEUE_REFERENCE_COUNT)
		opencl_collect(queue, COLLECT_ALL);
	if (hides && what == CL_QUEUE_PROPERTIES_ARRAY) {
		size_t real_size;

		status = real->clGetCommandQueueInfo(handle, what, 0, NULL, &real_size);
		return status ? status : answer_asked(queue, size, value, size_out);
	}
	status = real->clGetCommandQueueInfo(handle, what, size, value, size_out);
	if (hides && what == CL_QUEUE_PROPERTIES && status == CL_SUCCESS && value)
		*(cl_command_queue_properties *)value &= ~PROFILING;
	return status;
}

cl_int opencl_get_event_info(cl_event event, cl_uint what, size_t size, void *value,
			     size_t *size_out)
{
	struct opencl_queue *queue =
		what == CL_EVENT_REFERENCE_COUNT && value ? opencl_queue_of_event(event) : NULL;
	/* As collector, this thread keeps the agent's reference from going meanwhile. */
	const bool entered = queue && opencl_collector_enter(queue, true);
	const cl_int status = opencl_real()->clGetEventInfo(event, what, size, value, size_out);

	if (entered) {
		if (status == CL_SUCCESS && opencl_holds_event(queue, event))
			--*(cl_uint *)value;
		opencl_collector_leave(queue);
	}
	return status;
}

cl_int opencl_get_profiling_info(cl_event event, cl_uint what, size_t size, void *value,
				 size_t *size_out)
{
	const struct opencl_queue *queue = opencl_queue_of_event(event);

	if (opencl_hides_profiling(queue))
		return CL_PROFILING_INFO_NOT_AVAILABLE;
	return opencl_real()->clGetEventProfilingInfo(event, what, size, value, size_out);
}
