#include "agent/opencl/device/command.h"

#include <stdlib.h>

#include "agent/core/base/names.h"

/* The callback and the collector each swap a value into `host_end`; the second frees it. */
#define HOST_END_ABANDONED (-1)

static int64_t swap_host_end(_Atomic int64_t *host_end, int64_t value)
{
	const int64_t other = atomic_exchange(host_end, value);

	if (other)
		free(host_end);
	return other;
}

static void note_host_end(cl_event event, cl_int status, void *host_end)
{
	(void)event;
	(void)status;
	swap_host_end(host_end, monotonic_ns());
}

void opencl_command_watch_from_host(struct opencl_command *command)
{
	const cl_icd_dispatch *real = opencl_real();
	_Atomic int64_t *host_end = calloc(1, sizeof(*host_end));

	if (host_end && real->clSetEventCallback &&
	    real->clSetEventCallback(command->event, CL_COMPLETE, note_host_end, host_end) ==
		    CL_SUCCESS)
		command->host_end = host_end;
	else
		free(host_end);
}

/* When the callback ran, or 0 if it has not. */
static int64_t take_host_end(struct opencl_command *command)
{
	_Atomic int64_t *host_end = command->host_end;

	command->host_end = NULL;
	return host_end ? swap_host_end(host_end, HOST_END_ABANDONED) : 0;
}

static bool read_time(cl_event event, cl_profiling_info what, int64_t *ns)
{
	cl_ulong stamp;

	if (opencl_real()->clGetEventProfilingInfo(event, what, sizeof(stamp), &stamp, NULL))
		return false;
	/* No sum or difference of two can overflow, whatever a driver says. */
	*ns = (int64_t)(stamp % (cl_ulong)EVENT_TIME_LIMIT);
	return true;
}

static bool read_device_times(struct opencl_command *command)
{
	if (!read_time(command->event, CL_PROFILING_COMMAND_START, &command->start) ||
	    !read_time(command->event, CL_PROFILING_COMMAND_END, &command->end) ||
	    !command->start || command->end < command->start)
		return false;
	if (!read_time(command->event, CL_PROFILING_COMMAND_QUEUED, &command->queued) ||
	    !command->queued || command->queued > command->start)
		command->queued = command->start;
	return true;
}

static void read_times(struct opencl_command *command)
{
	if (!command->on_host && read_device_times(command))
		return;

	const int64_t seen = take_host_end(command);

	command->on_host = true;
	command->end = seen ? seen : monotonic_ns();
}

cl_int opencl_event_status(cl_event event)
{
	cl_int status;
	const cl_int error = opencl_real()->clGetEventInfo(event, CL_EVENT_COMMAND_EXECUTION_STATUS,
							   sizeof(status), &status, NULL);

	return error ? error : status;
}

bool opencl_command_update(struct opencl_command *command)
{
	if (command->status <= CL_COMPLETE)
		return true;
	command->status = opencl_event_status(command->event);
	if (command->launched && command->status == CL_COMPLETE)
		read_times(command);
	if (command->launched && command->status < CL_COMPLETE) {
		agent_log("OpenCL: %.200s ended with error %d, so it has no event",
			  agent_name_text(command->work.name), command->status);
		agent_cancel_events((int64_t)opencl_command_events(command));
		command->launched = 0;
	}
	return command->status <= CL_COMPLETE;
}

size_t opencl_command_events(const struct opencl_command *command)
{
	if (!command->launched)
		return 0;
	return command->batch ? command->batch->count : 1;
}

void opencl_command_drop(struct opencl_command *command)
{
	take_host_end(command);
	if (command->batch)
		opencl_batch_release(command->batch);
}

void opencl_batch_release(struct opencl_batch *batch)
{
	if (--batch->users)
		return;
	free(batch->work);
	free(batch);
}
