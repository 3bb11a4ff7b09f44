#pragma once

#include "agent/cnrt/cnrt.h"
#include "agent/timing/timing.h"

extern AGENT_LOCAL const struct gpu_api cnrt_api;
extern AGENT_LOCAL struct gpu_runtime cnrt_runtime;

#define CNRT_INVOKE(symbol, ...) GPU_INVOKE(&cnrt_api, symbol, __VA_ARGS__)

static inline bool cnrt_is_busy(int result)
{
	return result == CNRT_NOT_READY || result == CNRT_BUSY;
}

/* A real function: one linked statically, in LIBCNRT_NAME's library, or in the process's own. */
void *cnrt_find(enum api api, const char *symbol);
