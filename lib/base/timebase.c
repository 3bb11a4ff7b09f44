#include "lib/base/timebase.h"

#include <fcntl.h>
#include <string.h>

#include "lib/abi/clock.h"
#include "lib/abi/event.h"
#include "lib/base/io.h"
#include "lib/base/memory.h"

#define CLOCK_SOURCE_FILE "/sys/devices/system/clocksource/clocksource0/current_clocksource"
#define READ_ATTEMPTS 4

/* The tightest of a few attempts is the one that was not interrupted. */
struct clock_reading read_both_clocks(void)
{
	struct clock_reading best = {0};
	int64_t best_width = INT64_MAX;

	for (int attempt = 0; attempt < READ_ATTEMPTS; attempt++) {
		const int64_t before = monotonic_ns();
		const uint64_t ticks = cycle_counter();
		const int64_t width = monotonic_ns() - before;

		if (width < best_width) {
			best_width = width;
			best = (struct clock_reading){ticks, before + width / 2};
		}
	}
	return best;
}

bool cycle_counter_is_steady(void)
{
	SCOPED_BUFFER source = {0};

	return !read_file(AT_FDCWD, CLOCK_SOURCE_FILE, 256, &source) &&
	       (!strcmp(buffer_text(&source), "tsc\n") ||
		!strcmp(buffer_text(&source), "arch_sys_counter\n"));
}

void timebase_init(struct timebase *timebase, struct clock_reading (*read)(void),
		   struct clock_reading first)
{
	timebase->latest = (struct stretch){0};
	timebase->read = read;
	timebase->readings[0] = first;
	timebase->count = 1;
}

void timebase_add_reading(struct timebase *timebase)
{
	const struct clock_reading now = timebase->read();
	const struct clock_reading last = timebase->readings[timebase->count - 1];

	if (now.ticks < last.ticks && now.ns > last.ns + NS_PER_MS) {
		timebase_init(timebase, timebase->read, now); /* a suspend has reset the counter */
	} else if (now.ticks > last.ticks && now.ns > last.ns) {
		if (timebase->count == TIMEBASE_READINGS)
			timebase->count =
				array_thin(timebase->readings, timebase->count, sizeof(now));
		timebase->readings[timebase->count++] = now;
	}
}

static double overall_rate(const struct timebase *timebase)
{
	const struct clock_reading *first = timebase->readings, *last = first + timebase->count - 1;

	return first == last
		       ? 0
		       : (double)(last->ns - first->ns) / (double)(last->ticks - first->ticks);
}

int64_t timebase_duration(const struct timebase *timebase, uint64_t ticks)
{
	const double ns = (double)ticks * overall_rate(timebase);
	const int64_t most = EVENT_TIME_LIMIT / 4;

	return ns < (double)most ? (int64_t)ns : most;
}

/* A long gap is cut at fixed places, so a tick's time does not depend on earlier questions. */
static struct stretch stretch_around(uint64_t ticks, struct clock_reading from,
				     struct clock_reading to)
{
	const uint64_t length = to.ticks - from.ticks;
	const uint64_t ns_per_tick =
		(uint64_t)(((unsigned __int128)(to.ns - from.ns) << 32) / length);
	const uint64_t longest = ns_per_tick ? UINT64_MAX / ns_per_tick : length;
	const uint64_t skipped = (ticks - from.ticks) / longest * longest;

	from.ticks += skipped;
	from.ns += (int64_t)((unsigned __int128)skipped * ns_per_tick >> 32);
	return (struct stretch){from, length - skipped < longest ? length - skipped : longest,
				ns_per_tick};
}

int64_t timebase_ns_slow(struct timebase *timebase, uint64_t ticks)
{
	const struct clock_reading *readings = timebase->readings;

	if (timebase->count == 1 || ticks >= readings[timebase->count - 1].ticks)
		timebase_add_reading(timebase);

	size_t low = 0, high = timebase->count - 1;

	if (ticks < readings[low].ticks)
		return readings[low].ns - timebase_duration(timebase, readings[low].ticks - ticks);
	if (ticks >= readings[high].ticks)
		return readings[high].ns +
		       timebase_duration(timebase, ticks - readings[high].ticks);
	while (high - low > 1) {
		const size_t middle = low + (high - low) / 2;

		*(readings[middle].ticks <= ticks ? &low : &high) = middle;
	}
	timebase->latest = stretch_around(ticks, readings[low], readings[high]);
	return stretch_ns(&timebase->latest, ticks);
}
