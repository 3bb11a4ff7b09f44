#include "agent/cuda/cupti/clock.h"

#include <stdlib.h>

#include "agent/cuda/cupti/guest.h"

#define READINGS 3
/* A smaller disagreement is the readings' own, and following it would jitter the timeline. */
#define TOLERANCE_NS 2000
/* Of the two first readings, which give a guest's clock its first rate. */
#define FIRST_INTERVAL_NS NS_PER_MS

struct reading {
	uint64_t theirs;
	int64_t monotonic, error;
};

static CUpti_TimestampCallbackFunc compared;
static struct reading first, anchor;
static double ns_per_tick;

static struct reading read_both(void)
{
	struct reading best = {.error = INT64_MAX};

	for (int i = 0; i < READINGS; i++) {
		const int64_t before = monotonic_ns();
		uint64_t theirs = 0;

		if (compared)
			theirs = compared();
		else
			cupti.GetTimestamp(&theirs);
		const int64_t error = (monotonic_ns() - before) / 2;

		if (error < best.error)
			best = (struct reading){theirs, before + error, error};
	}
	return best;
}

uint64_t cuda_clock_to_monotonic(uint64_t timestamp)
{
	const double since = (double)(int64_t)(timestamp - anchor.theirs) * ns_per_tick;

	return since > -0x1p62 && since < 0x1p62 ? (uint64_t)(anchor.monotonic + (int64_t)since)
						 : 0;
}

void cuda_clock_compare(void)
{
	const CUpti_TimestampCallbackFunc clock = cuda_guest.clock;

	if (!first.monotonic || clock != compared) {
		compared = clock;
		first = anchor = read_both();
		ns_per_tick = clock ? 0 : 1;
		while (clock && monotonic_ns() - first.monotonic < FIRST_INTERVAL_NS)
			;
	}
	const struct reading now = read_both();

	if (llabs((int64_t)cuda_clock_to_monotonic(now.theirs) - now.monotonic) <
	    TOLERANCE_NS + now.error)
		return;
	anchor = now;
	/* A guest's may count the processor's cycles. */
	if (clock && now.theirs > first.theirs)
		ns_per_tick = (double)(now.monotonic - first.monotonic) /
			      (double)(now.theirs - first.theirs);
}
