/* The OpenCL functions that the agent exports, for a loader without layers and for attach. */
#include "agent/opencl/device/api.h"
#include "agent/opencl/generate.h"

/* A program that probes with dlsym can find an export that its loader lacks. */
#define MISSING_STATUS CL_INVALID_OPERATION
#define MISSING_OBJECT missing_object(error)
#define MISSING_POINTER NULL
#define MISSING_LOOKUP NULL
#define MISSING_VOID ((void)0)

static void *missing_object(cl_int *error)
{
	if (error)
		*error = CL_INVALID_OPERATION;
	return NULL;
}

#define OPENCL_FUNCTION(shape, type, name, before, invoke, after, ...)                      \
	AGENT_EXPORT type name(PARAMETERS(__VA_ARGS__))                                     \
	{                                                                                   \
		const cl_icd_dispatch *route = opencl_route();                              \
                                                                                            \
		return route->name ? route->name(ARGUMENTS(__VA_ARGS__)) : MISSING_##shape; \
	}
#include "agent/opencl/functions.def"
