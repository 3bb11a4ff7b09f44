/* Asking the runtime what a queue is. */
#pragma once

#include "agent/opencl/device/queue.h"

/* The record of a handle, learnt now if need be; NULL if it is not a queue. */
struct opencl_queue *opencl_queue_of(cl_command_queue handle);

/* Learns of a queue that has just been made or changed. `is_new` forgets its handle's past. */
struct opencl_queue *opencl_learn_queue(cl_command_queue handle, bool is_new);
