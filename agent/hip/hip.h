/* What the HIP hooks share. One build serves ROCm 5, 6 and 7, whichever headers it saw. */
#pragma once

#include <hip/hip_runtime_api.h>
#include <hip/hip_version.h>

#include "agent/timing/hooks.h"

extern AGENT_LOCAL const struct gpu_api hip_api;
extern AGENT_LOCAL struct gpu_runtime hip_runtime;

#define HIP_INVOKE(symbol, ...) GPU_INVOKE(&hip_api, symbol, __VA_ARGS__)

/* The hooks follow the types of ROCm 5.2, so its headers can check them; but not its names. */
#if HIP_VERSION_MAJOR == 5 && HIP_VERSION_MINOR == 2 && !defined(__clang_analyzer__)
#define CHECK_PROTOTYPE(symbol, parameters) hipError_t symbol parameters;
#else
#define CHECK_PROTOTYPE(symbol, parameters)
#endif

#define RUNTIME (&hip_runtime)
#define HOOK(symbol, parameters, arguments, before, after) \
	CHECK_PROTOTYPE(symbol, parameters)                \
	GPU_HOOK(hipError_t, &hip_api, symbol, parameters, arguments, result, before, after)

/* hipStreamLegacy, which some of the functions that the agent calls would follow as a pointer. */
#define HIP_STREAM_LEGACY ((hipStream_t)1)

static inline hipStream_t hip_stream(hipStream_t stream)
{
	return stream == HIP_STREAM_LEGACY ? NULL : stream;
}

/* The stream of a function named *_spt, as -fgpu-default-stream=per-thread calls them. */
static inline hipStream_t hip_stream_spt(hipStream_t stream)
{
	return hip_stream(stream) ? stream : hipStreamPerThread;
}

/* Whether the process's runtime is ROCm 6 or later, which renumbered and widened some types. */
bool hip_has_rocm6_types(void);
