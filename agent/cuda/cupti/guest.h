/*
 * A guest is a profiler in the program, such as torch.profiler, that uses CUPTI too. CUPTI keeps
 * no account of its clients, so this is ours of what the guest has asked for.
 */
#pragma once

#include "agent/cuda/cupti/library.h"

#define GUEST_KINDS 256
/* It stands for the profiling of counters, which replays kernels and must not be recorded. */
#define GUEST_KIND_COUNTERS CUPTI_ACTIVITY_KIND_INVALID

struct cuda_guest {
	/* Raised by the guest's call, and lowered by the worker once the guest has left. */
	_Atomic bool has_records;
	_Atomic bool has_enabled[GUEST_KINDS];
	_Atomic int32_t calls_in_progress;
	_Atomic int32_t buffers_out; /* of its own, that CUPTI holds */
	_Atomic int64_t last_call_ns;
	_Atomic(CUpti_BuffersCallbackRequestFunc) request_buffer;
	_Atomic(CUpti_BuffersCallbackCompleteFunc) complete_buffer;
	_Atomic(CUpti_TimestampCallbackFunc) clock;
};

extern AGENT_LOCAL struct cuda_guest cuda_guest;

/* It asks for no records, and has not called lately. CUPTI may still hold buffers of its. */
bool cuda_guest_is_idle(void);
