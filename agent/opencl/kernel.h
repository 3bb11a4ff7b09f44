/* Kernels' names and launches. */
#pragma once

#include "agent/opencl/call.h"

/* The sizes of a launch of a single item. */
extern AGENT_LOCAL const size_t opencl_one_item;

/* Asks the runtime for the kernel's name, and keeps it; NAME_NONE if it is not a kernel. */
uint32_t opencl_learn_kernel(cl_kernel kernel);

/* As that, but from memory where it can. */
uint32_t opencl_kernel_name(cl_kernel kernel);

/* The name that is kept for a handle, or NULL. */
const char *opencl_known_kernel_name(const void *handle);

cl_int opencl_create_kernels(cl_program program, cl_uint room, cl_kernel *kernels, cl_uint *count);

/* It fills `work` in place, since copying a struct that has just been written stalls the CPU. */
void opencl_describe_kernel(struct agent_work *work, uint32_t name, cl_uint dimensions,
			    const size_t *global, const size_t *local);

void opencl_launch_prepare(struct opencl_call *call, cl_command_queue queue, cl_event **event,
			   cl_kernel kernel, cl_uint dimensions, const size_t *global,
			   const size_t *local);
void opencl_native_launch_prepare(struct opencl_call *call, cl_command_queue queue,
				  cl_event **event);
void opencl_launch_made(struct opencl_call *call, cl_uint dimensions, const size_t *global,
			const size_t *local);
