/*
 * The latest reading of each of this node's GPUs. All sessions share one gputrace-devices, which
 * runs only while someone keeps looking. Any thread may call these, with any lock.
 */
#pragma once

#include "lib/counters/gpu.h"

struct sighting {
	struct device_news news;
	uint64_t serial; /* changes with the rest, and is never 0 */
	bool is_silent;	 /* it has stopped answering, so `news` has no figures */
};

/* Copies them, and returns how many. With no device there is one, whose `device_count` is 0. */
size_t monitor_look(struct sighting sightings[static LIMIT_DEVICES]);

/* False while the node is known to have none. */
bool monitor_may_have_devices(void);

/* Waits a few seconds at most for a first reading of each. Not with a lock. */
void monitor_await(void);
