/* The calls in which a program waits for a device, and the kernel that `waits` names for them. */
#pragma once

#include "agent/opencl/device/queue.h"

/* Fills the thread's wait target for `queue`, which may be NULL. */
void opencl_target_queue(struct agent_thread *thread, const struct opencl_queue *queue);

/* Before a call that blocks. */
void opencl_wait_for_queue(struct opencl_call *call, cl_command_queue queue);
void opencl_wait_for_events(struct opencl_call *call, cl_uint count, const cl_event *events);

/* The program has learnt that these are complete. */
void opencl_events_finished(cl_uint count, const cl_event *events);

/* After clGetEventInfo, which left `value`. */
void opencl_event_polled(struct opencl_call *call, cl_event event, const void *value);

/* Kernels end while a thread waits: names the one that it waits for by now. For the worker. */
void opencl_refresh_waits(void);
