/*
 * What the check's CUDA programs share. They also run on the double of the driver, which takes a
 * kernel's first argument for the time that it runs.
 */
#pragma once

#include <cstdio>
#include <cstdlib>

constexpr long STUCK = -1; /* in place of a time */
/* A stuck kernel does end, so that a check that is killed cannot leave the GPU busy. */
constexpr long STUCK_NS = 60000000000;
constexpr int EXIT_CUDA_ERROR = 3;

#define CHECK(call)                                                         \
	do {                                                                \
		const cudaError_t error = (call);                           \
		if (error != cudaSuccess) {                                 \
			printf("%s: %s\n", #call, cudaGetErrorName(error)); \
			exit(EXIT_CUDA_ERROR);                              \
		}                                                           \
	} while (0)

__device__ long device_ns()
{
	long now;

	asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
	return now;
}

__global__ void spin(long ns)
{
	for (const long start = device_ns(); device_ns() - start < (ns == STUCK ? STUCK_NS : ns);)
		;
}

__global__ void tiny(long)
{
}
