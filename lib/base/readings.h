/* The figures that `counter`, `device` and `runqueue` events carry, in one form. */
#pragma once

#include <stddef.h>

#include "lib/abi/event.h"

#define READINGS_MAX 6
#define NO_DEVICE (-1)
#define RUN_QUEUE_COUNTER "run-queue-ns"

struct reading {
	const char *name; /* a `counter` event's own, or else a constant */
	const char *unit; /* "ns", "bytes", "%", "MHz", "W", "C", or "" if none is known */
	int32_t device;	  /* its number in `devices`, or NO_DEVICE for a figure of the process */
	double value;
};

/* Returns how many. Other events have none, and a figure that could not be read is left out. */
size_t readings_of(const struct event *event, struct reading readings[static READINGS_MAX]);

/* Whether the name is one of those that come unasked: a device's, or the run queue's. */
bool reading_comes_unasked(const char *name);

/* Whether the daemon took it by the clock, so that it is no sign of a program at work. */
ALWAYS_INLINE bool is_measurement(enum event_type type, const union field *field)
{
	return type == EVENT_DEVICE || type == EVENT_RUNQUEUE ||
	       (type == EVENT_COUNTER && field[COUNTER_PERIOD].integer);
}
