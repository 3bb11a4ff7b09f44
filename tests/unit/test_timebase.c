/* Ticks become the right ns under a made-up pair of clocks whose rates drift apart. */
#include "lib/abi/clock.h"
#include "lib/base/timebase.h"
#include "tests/unit/chance.h"
#include "tests/unit/unit.h"

#define TICKS_PER_NS 2.5

static struct clock_reading now;
static struct timebase timebase;

static struct clock_reading read_made_clocks(void)
{
	return now;
}

static void start_clocks(void)
{
	now = (struct clock_reading){UINT64_C(1) << 50, 5000 * NS_PER_S};
	timebase_init(&timebase, read_made_clocks, now);
}

static struct clock_reading pass(int64_t ns, double drift)
{
	now.ns += ns;
	now.ticks += (uint64_t)((double)ns * TICKS_PER_NS * (1 + drift));
	return now;
}

static void assert_near(int64_t found, int64_t wanted, int64_t error)
{
	assert_in_range(found - wanted + error, 0, 2 * error);
}

/* Far more drains than there is room for readings, while NTP slews by up to 500 ppm. */
TEST(times_follow_a_slewed_clock_and_never_run_backwards)
{
	int64_t last = 0;

	start_clocks();
	for (int drain = 0; drain < 20 * TIMEBASE_READINGS; drain++) {
		const double drift = ((double)below(1001) - 500) * 1e-6;
		struct clock_reading events[4];

		for (size_t i = 0; i < COUNT_OF(events); i++)
			events[i] = pass((int64_t)any_magnitude(26), drift);
		pass(NS_PER_US, drift);
		for (size_t i = 0; i < COUNT_OF(events); i++) {
			const int64_t found = timebase_ns(&timebase, events[i].ticks);

			assert_near(found, events[i].ns, 4);
			assert_true(found >= last);
			assert_int_equal(timebase_ns(&timebase, events[i].ticks), found);
			last = found;
		}
	}
}

TEST(old_ticks_and_ticks_from_before_the_start_keep_their_time)
{
	start_clocks();

	const struct clock_reading first = now, early = pass(NS_PER_S, 0);

	for (int drain = 0; drain < 5 * TIMEBASE_READINGS; drain++)
		timebase_ns(&timebase, pass(NS_PER_S, 0).ticks);
	assert_near(timebase_ns(&timebase, early.ticks), early.ns, 2);
	assert_near(timebase_ns(&timebase, first.ticks - 2500000000), first.ns - NS_PER_S, 2);
	assert_near(timebase_duration(&timebase, 2500000), NS_PER_MS, 1);
}

TEST(a_gap_of_a_minute_between_readings_is_followed_evenly)
{
	start_clocks();

	const struct clock_reading first = now;
	int64_t last = 0;

	timebase_ns(&timebase, pass(60 * NS_PER_S, 0).ticks);
	for (int64_t ns = 0; ns < 60 * NS_PER_S; ns += 10 * NS_PER_MS) {
		const int64_t found = timebase_ns(&timebase, first.ticks + (uint64_t)ns * 5 / 2);

		assert_near(found, first.ns + ns, 20);
		assert_true(found > last);
		last = found;
	}
}

TEST(any_ticks_give_a_time_within_the_limit)
{
	start_clocks();
	for (int i = 0; i < 20000; i++) {
		const uint64_t ticks = (uint64_t)any_integer();

		assert_near(timebase_ns(&timebase, ticks), 0, EVENT_TIME_LIMIT / 2);
		assert_in_range(timebase_duration(&timebase, ticks), 0, EVENT_TIME_LIMIT / 2);
		pass((int64_t)below(1000), 0);
	}
}

TEST(a_counter_that_a_suspend_has_reset_is_followed_again)
{
	start_clocks();
	timebase_ns(&timebase, pass(NS_PER_S, 0).ticks);
	now = (struct clock_reading){1000, now.ns + NS_PER_S};
	timebase_add_reading(&timebase);

	const struct clock_reading event = pass(NS_PER_S, 0);

	pass(NS_PER_MS, 0);
	assert_near(timebase_ns(&timebase, event.ticks), event.ns, 2);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(times_follow_a_slewed_clock_and_never_run_backwards),
		cmocka_unit_test(old_ticks_and_ticks_from_before_the_start_keep_their_time),
		cmocka_unit_test(a_gap_of_a_minute_between_readings_is_followed_evenly),
		cmocka_unit_test(any_ticks_give_a_time_within_the_limit),
		cmocka_unit_test(a_counter_that_a_suspend_has_reset_is_followed_again),
	};

	seed_chance();
	return cmocka_run_group_tests(tests, NULL, NULL);
}
