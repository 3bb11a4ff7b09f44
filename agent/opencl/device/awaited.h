/* The kernel that `waits` names for a thread that waits for a queue. */
#pragma once

#include "agent/opencl/device/queue.h"

/* Fills the thread's wait target for `queue`, which may be NULL. */
void opencl_target_queue(struct agent_thread *thread, const struct opencl_queue *queue);

/* Kernels end while a thread waits: names the one that it waits for by now. For the worker. */
void opencl_refresh_waits(void);
