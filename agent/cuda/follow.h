/*
 * What agent/nccl learns of its kernels from CUPTI. Where CUDA is not recorded, or was left out of
 * the build, nothing is ever known.
 */
#pragma once

#include "agent/core/base/state.h"

/* The fills with which the agent follows a graph write this and a byte. They are no `copy`. */
#define CUDA_OWN_FILL 0x67707400U

/* Set while this thread calls CUDA for the agent, so that the calls are not the program's. */
extern AGENT_LOCAL _Thread_local bool cuda_calls_are_ours;

struct cuda_times {
	uint64_t start, end; /* monotonic ns */
};

/* The correlation id of the NCCL kernel that this thread has just launched, or 0. Given once. */
uint32_t cuda_take_launch(void);

/* A kernel's times on the device; zeros until they have been collected. */
struct cuda_times cuda_kernel_times(uint32_t corr);

/* The name of the kernel that the device has been on for a while, where that is certain. */
uint32_t cuda_stuck_kernel(void);

/* Collects times now, as the worker does at each poll. */
void cuda_collect(void);
