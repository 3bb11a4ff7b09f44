/* What the readings of the run queue and of devices add: whether a slow rank has more work at all.
 */
#pragma once

#include "lib/analysis/find/cause.h"

/* A rank's main thread, over the readings that lie in the time analysed. */
struct rank_turns {
	int64_t covered_ns, running_ns, queued_ns;
	int64_t working_ns;	   /* outside calls */
	int64_t queued_at_work_ns; /* the least that can be true, as the rest may lie in calls */
	const struct name *cpus;   /* one core's, if it was bound to them throughout; or NULL */
};

/* A device, likewise. */
struct device_health {
	uint64_t node;
	int32_t number;
	const struct name *host;
	const struct name *throttle; /* the latest reasons, or NULL */
	uint32_t *ranks;
	size_t rank_count;
	size_t readings, throttled;
	size_t busy_readings, clock_readings;
	double busy_pct, clock_mhz; /* the means; the clock's is of those in which it was busy */
};

struct hardware {
	struct rank_turns *turns; /* by rank */
	struct device_health *devices;
	size_t device_count;
};

struct hardware hardware_of(const struct model *model);
void hardware_free(struct hardware *hardware);

/* Sets the cause's `hindrance`. */
void hardware_explain(const struct hardware *hardware, const struct model *model,
		      struct cause *cause);
