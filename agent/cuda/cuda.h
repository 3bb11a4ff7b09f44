/* What the rest of the agent needs from the CUDA backend. */
#pragma once

#include <stdbool.h>

enum cuda_attach {
	CUDA_ABSENT,
	CUDA_TRACED,
	CUDA_UNTRACED
};

/*
 * Starts tracing CUDA in a process that uses it already, and does nothing in any other.
 * Call it after each join by attach, on a thread of the agent's own, since one of the program's
 * may hold a lock of the driver's.
 */
enum cuda_attach cuda_attach_late(void);

/* Whether CUPTI reaches a profiler in the program through the agent, whose hooks must then stay. */
bool cuda_serves_guest(void);

/* The driver calls this from cuInit, in the library that CUDA_INJECTION64_PATH names. */
__attribute__((visibility("default"))) int InitializeInjection(void);
