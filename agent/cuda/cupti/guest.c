#include "agent/cuda/cupti/guest.h"

/* A profiler sets itself up and winds down in several calls, and we stay out from between them. */
#define GUEST_PAUSE_NS (200 * NS_PER_MS)

struct cuda_guest cuda_guest;

bool cuda_guest_is_idle(void)
{
	for (size_t kind = 0; kind < GUEST_KINDS; kind++)
		if (cuda_guest.has_enabled[kind])
			return false;
	return !cuda_guest.calls_in_progress &&
	       monotonic_ns() - cuda_guest.last_call_ns > GUEST_PAUSE_NS;
}
