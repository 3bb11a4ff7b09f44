/*
 * Following a library's kernels to their ends, for agent/nccl. Where CUDA is not traced, or was
 * left out of the build, no launch is ever known.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum cuda_launch_kind {
	CUDA_LAUNCH_UNKNOWN,
	CUDA_LAUNCH_MAYBE_REPLAY, /* unknown, in a process that has captured graphs */
	CUDA_LAUNCH_CAPTURED,	  /* it went into a graph, and does not run now */
	CUDA_LAUNCH_QUEUED,
};

struct cuda_launch {
	enum cuda_launch_kind kind;
	void *stream;
	uint32_t corr; /* 0 unless its times are on their way */
};

struct cuda_times {
	uint64_t start, end; /* monotonic ns */
};

/* From now on notes NCCL's launches, whether or not the session records. */
void cuda_follow_nccl(void);

/* The NCCL kernel that this thread has just launched. Each is given once. */
struct cuda_launch cuda_take_launch(void);

/* A queued kernel's times on the device; zeros until they have been collected. */
struct cuda_times cuda_kernel_times(uint32_t corr);

/* Marks the present end of a queued launch's stream. Returns 0 if it cannot. */
uint64_t cuda_fence_place(const struct cuda_launch *launch);

/* As of the last collection. True also of 0, and of a fence that can no longer be watched. */
bool cuda_fence_passed(uint64_t fence);

/* Collects times and looks at fences now, as the worker does at each poll. */
void cuda_collect(void);
