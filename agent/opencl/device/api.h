/* The OpenCL headers with every version's functions, and the way to the real ones. */
#pragma once

#define CL_TARGET_OPENCL_VERSION 300
#define CL_USE_DEPRECATED_OPENCL_1_0_APIS
#define CL_USE_DEPRECATED_OPENCL_1_1_APIS
#define CL_USE_DEPRECATED_OPENCL_1_2_APIS
#define CL_USE_DEPRECATED_OPENCL_2_0_APIS
#define CL_USE_DEPRECATED_OPENCL_2_2_APIS
#include <CL/cl_layer.h>

#include "agent/core/agent.h"

/* The headers spell these out at each use; functions.def needs names for them. */
typedef void (*opencl_error_callback)(const char *, const void *, size_t, void *);
typedef void (*opencl_context_callback)(cl_context, void *);
typedef void (*opencl_memory_callback)(cl_mem, void *);
typedef void (*opencl_program_callback)(cl_program, void *);
typedef void (*opencl_event_callback)(cl_event, cl_int, void *);
typedef void (*opencl_svm_callback)(cl_command_queue, cl_uint, void **, void *);
typedef void (*opencl_native_kernel)(void *);

/*
 * What lies below the agent: the next layer, or the library whose doors lead here. It is set once,
 * by whichever way in is used first and before any wrapper runs; release and acquire carry the
 * table.
 */
extern AGENT_LOCAL const cl_icd_dispatch *_Atomic opencl_below;

AGENT_INLINE const cl_icd_dispatch *opencl_real(void)
{
	return atomic_load_explicit(&opencl_below, memory_order_acquire);
}

/* The wrappers, for the functions of functions.def. */
extern AGENT_LOCAL const cl_icd_dispatch opencl_wrappers;
