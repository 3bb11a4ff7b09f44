/* NVTX's start/end ranges, which may overlap, and end on another thread than they began on. */
#pragma once

#include "agent/core/agent.h"

/* An id that is never 0 and never repeats. With no thread the range is not recorded. */
uint64_t nvtx_span_start(struct agent_thread *thread, uint32_t name);

/* An id that is not open is ignored. */
void nvtx_span_end(uint64_t id);

/* Records the ranges that are still open as unfinished. */
void nvtx_spans_finish(void);
