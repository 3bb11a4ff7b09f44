/* A wrapper for each row of functions.def. The layer and the doors both lead here. */
#include <errno.h>

#include "agent/core/base/names.h"
#include "agent/hook/each.h"
#include "agent/opencl/command_buffer.h"
#include "agent/opencl/device/collect.h"
#include "agent/opencl/kernel.h"
#include "agent/opencl/memory.h"
#include "agent/opencl/profiling.h"
#include "agent/opencl/runtime.h"

/* These turn a row into a signature and an argument list. */
#define APPLY(f, pair) f pair
#define AS_PARAMETER(type, name) type name
#define AS_ARGUMENT(type, name) name
#define PARAMETERS(...) EACH(APPLY, AS_PARAMETER, (__VA_ARGS__))
#define ARGUMENTS(...) EACH(APPLY, AS_ARGUMENT, (__VA_ARGS__))

#define BODY_STATUS(type, name, before, invocation, after)                           \
	type result;                                                                 \
	OPENCL_TRACE(AGENT_NAME(#name), before, result = invocation, result, after); \
	return result

#define BODY_OBJECT(type, name, before, invocation, after)                           \
	cl_int own_error = CL_SUCCESS;                                               \
	type result;                                                                 \
	error = error ? error : &own_error;                                          \
	OPENCL_TRACE(AGENT_NAME(#name), before, result = invocation, *error, after); \
	return result

#define BODY_POINTER(type, name, before, invocation, after)                          \
	type result;                                                                 \
	OPENCL_TRACE(AGENT_NAME(#name), before, result = invocation,                 \
		     result ? CL_SUCCESS : CL_MEM_OBJECT_ALLOCATION_FAILURE, after); \
	return result

#define BODY_VOID(type, name, before, invocation, after) \
	OPENCL_TRACE(AGENT_NAME(#name), before, invocation, CL_SUCCESS, after)

#define BODY_LOOKUP(type, name, before, invocation, after) \
	type result = invocation;                          \
	return after

#define OPENCL_FUNCTION(shape, type, name, before, invoke, after, ...)                   \
	static type traced_##name(PARAMETERS(__VA_ARGS__))                               \
	{                                                                                \
		BODY_##shape(type, name, before, invoke(ARGUMENTS(__VA_ARGS__)), after); \
	}
#include "agent/opencl/functions.def"

const cl_icd_dispatch opencl_wrappers = {
#define OPENCL_FUNCTION(shape, type, name, ...) .name = traced_##name,
#include "agent/opencl/functions.def"
};
