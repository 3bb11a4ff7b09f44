/* Placing finished commands on the host's clock, as events. */
#pragma once

#include "agent/opencl/device/queue.h"

/* Sorts the commands by their end, and records those that are wanted. For the queue's collector. */
void opencl_record(struct opencl_queue *queue, struct opencl_command *commands, size_t count);

void opencl_timeline_forked(void);
