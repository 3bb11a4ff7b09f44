/* The clocks that the agent and the daemon both read. */
#pragma once

#include <stdint.h>
#include <time.h>

#define NS_PER_US INT64_C(1000)
#define NS_PER_MS INT64_C(1000000)
#define NS_PER_S INT64_C(1000000000)

static inline int64_t clock_ns(clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return now.tv_sec * NS_PER_S + now.tv_nsec;
}

static inline int64_t monotonic_ns(void)
{
	return clock_ns(CLOCK_MONOTONIC);
}

/* CLOCK_REALTIME less CLOCK_MONOTONIC. The closest of a few readings, as one may be preempted. */
static inline int64_t clock_gap_ns(void)
{
	int64_t gap_ns = INT64_MIN;

	for (int i = 0; i < 4; i++) {
		const int64_t wall_ns = clock_ns(CLOCK_REALTIME), low_ns = wall_ns - monotonic_ns();

		gap_ns = low_ns > gap_ns ? low_ns : gap_ns;
	}
	return gap_ns;
}

static inline struct timespec timespec_of(int64_t ns)
{
	return (struct timespec){.tv_sec = ns / NS_PER_S, .tv_nsec = ns % NS_PER_S};
}

static inline uint64_t cycle_counter(void)
{
#if defined(__x86_64__)
	return __builtin_ia32_rdtsc();
#elif defined(__aarch64__)
	uint64_t count;

	__asm__ volatile("mrs %0, cntvct_el0" : "=r"(count));
	return count;
#else
	return (uint64_t)monotonic_ns();
#endif
}
