#include "lib/base/readings.h"

#include <string.h>

#include "lib/base/memory.h"

static const struct {
	enum device_field field;
	const char *name, *unit;
	double divisor;
} device_figures[READINGS_MAX] = {
	{DEVICE_BUSY_PCT, "busy-pct", "%", 1},
	{DEVICE_MEMORY_BYTES, "memory-bytes", "bytes", 1},
	{DEVICE_CLOCK_MHZ, "clock-mhz", "MHz", 1},
	{DEVICE_POWER_MW, "power-w", "W", 1000},
	{DEVICE_TEMP_C, "temp-c", "C", 1},
	{DEVICE_ERRORS, "errors", "", 1},
};

static int32_t device_number(int64_t number)
{
	return (int32_t)clamp(number, NO_DEVICE, INT32_MAX);
}

size_t readings_of(const struct event *event, struct reading readings[static READINGS_MAX])
{
	const union field *field = event->field;
	size_t count = 0;

	if (event->type == EVENT_COUNTER)
		readings[count++] = (struct reading){
			event->name->text, "",
			device_number((int64_t)((uint64_t)field[COUNTER_DEVICE].integer - 1)),
			field[COUNTER_VALUE].real};
	if (event->type == EVENT_RUNQUEUE)
		readings[count++] = (struct reading){RUN_QUEUE_COUNTER, "ns", NO_DEVICE,
						     (double)field[RUNQUEUE_QUEUED].integer};
	for (size_t i = 0; event->type == EVENT_DEVICE && i < COUNT_OF(device_figures); i++) {
		const int64_t figure = field[device_figures[i].field].integer;

		if (figure > 0)
			readings[count++] =
				(struct reading){device_figures[i].name, device_figures[i].unit,
						 device_number(field[DEVICE_NUMBER].integer),
						 (double)(figure - 1) / device_figures[i].divisor};
	}
	return count;
}

bool reading_comes_unasked(const char *name)
{
	for (size_t i = 0; i < COUNT_OF(device_figures); i++)
		if (!strcmp(name, device_figures[i].name))
			return true;
	return !strcmp(name, RUN_QUEUE_COUNTER);
}
