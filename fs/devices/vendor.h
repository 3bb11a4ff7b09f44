/* One make of GPU, as far as its health goes. */
#pragma once

#include "lib/base/failure.h"
#include "lib/counters/gpu.h"

struct vendor {
	/* How many devices there are; if none, with the reason. */
	unsigned (*find)(struct failure *why);
	/* These two are called on the device's own thread. The first fills in what never changes.
	 */
	void *(*open)(unsigned index, struct device_news *news);
	void (*read)(void *device, struct device_news *news);
};

extern const struct vendor nvidia, amd;

/* Appends to `throttle`, unless it is there. */
void add_throttle_reason(struct device_news *news, const char *reason);
