/* Clocks that drift, which hosts on one machine cannot have, and the forms that nodes exchange. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "lib/abi/clock.h"
#include "lib/archive/clock_track.h"
#include "lib/archive/shift_bounds.h"
#include "lib/base/memory.h"
#include "lib/waits/live_codec.h"
#include "lib/waits/render.h"
#include "tests/unit/plain_hang.h"

#define OFFSET_NS (7 * NS_PER_S)
#define HOUR_NS (3600 * NS_PER_S)
#define BLOCK_NS (200 * NS_PER_MS)

static int64_t true_shift(int64_t at_ns, int64_t ppm)
{
	return OFFSET_NS + at_ns / 1000 * ppm / 1000;
}

/* Trips take 20 to 60 us each way, and every seventh is held up on its way back. */
static struct clock_track measure_for_an_hour(int64_t ppm)
{
	struct clock_track track = {0};

	for (int64_t i = 0, at_ns = 0; at_ns <= HOUR_NS; i++, at_ns += 2 * NS_PER_S) {
		const int64_t out_ns = 20000 + i * 7919 % 40000;
		const int64_t back_ns = i % 7 == 3 ? 30 * NS_PER_MS : 20000 + i * 104729 % 40000;
		const int64_t shift_ns = true_shift(at_ns, ppm);

		clock_track_add(&track, (struct clock_sample){.at_ns = at_ns,
							      .low_ns = shift_ns - out_ns,
							      .high_ns = shift_ns + back_ns});
	}
	return track;
}

static void late_blocks_get_the_shift_of_their_own_time(void **state)
{
	static const int64_t drifts[] = {0, 3, -50, 90};

	(void)state;
	for (size_t i = 0; i < COUNT_OF(drifts); i++) {
		struct clock_track track = measure_for_an_hour(drifts[i]);

		for (int64_t end_ns = -HOUR_NS; end_ns < 2 * HOUR_NS; end_ns += 1700 * NS_PER_MS) {
			const struct clock_estimate estimate =
				clock_track_estimate(&track, end_ns - BLOCK_NS, end_ns);

			assert_in_range(llabs(estimate.shift_ns - true_shift(end_ns, drifts[i])), 0,
					estimate.error_ns);
			assert_in_range(
				llabs(estimate.shift_ns - true_shift(end_ns - BLOCK_NS, drifts[i])),
				0, estimate.error_ns);
			assert_in_range(estimate.error_ns, 0, 600 * NS_PER_US);
		}
		free(track.samples);
	}
}

static void steady_clocks_keep_one_shift(void **state)
{
	struct clock_track track = measure_for_an_hour(0);

	(void)state;
	for (size_t i = 0; i < track.count; i++)
		assert_int_equal(track.samples[i].shift_ns, track.samples->shift_ns);
	free(track.samples);
}

static void a_ring_of_one_way_messages_bounds_every_shift(void **state)
{
	struct shift_bounds bounds = {0};
	struct shift_range ranges[4];

	(void)state;
	/* Timeline 1 is 1000 behind and 2 is 5000 ahead; a message takes 10; 3 only receives. */
	shift_bounds_order(&bounds, 0, 0, 1, -990);
	shift_bounds_order(&bounds, 1, -990, 2, 5020);
	shift_bounds_order(&bounds, 2, 5020, 0, 30);
	shift_bounds_order(&bounds, 0, 0, 3, 70);
	shift_bounds_solve(&bounds, ranges, 4);
	assert_memory_equal(&ranges[1], &((struct shift_range){990, 1020, 0}), sizeof(*ranges));
	assert_memory_equal(&ranges[2], &((struct shift_range){-5020, -4990, 0}), sizeof(*ranges));
	assert_memory_equal(&ranges[3], &((struct shift_range){-70, SHIFT_NO_HIGH, 0}),
			    sizeof(*ranges));

	/* Later, 1 has drifted 8000 ahead: no one shift fits, and the slack must own up to that. */
	shift_bounds_order(&bounds, 1, 107000, 0, 100010);
	shift_bounds_solve(&bounds, ranges, 4);
	assert_in_range(ranges[1].slack_ns, 3990, 2 * 3990);
	assert_true(ranges[1].low_ns <= ranges[1].high_ns);
	map_free(&bounds.pairs);
}

static void encode_a_deadlock(struct buffer *bytes, struct buffer *hang)
{
	struct live_state state = {0};
	const struct name *call = name_pool_text(&state.names, "MPI_Recv");
	const struct name *host = name_pool_text(&state.names, "node\n1");
	struct live_comm comm = {.api = API_MPI, .size = 2, .members = &name_empty};

	for (size_t i = 0; i < COMM_RECENT; i++)
		comm.recent[i] = &name_empty;
	for (int32_t rank = 0; rank < 2; rank++) {
		struct live_target target = {TARGET_RECV, &name_empty, 1 - rank, TAG_ANY,
					     0,		  0,	       NULL};
		struct live_thread thread = {9,		  WAIT_IN_CALL, API_MPI, call,
					     &name_empty, HOUR_NS,	HOUR_NS, &target,
					     1,		  NULL,		NULL};

		live_add_process(&state, &(struct live_process){
						 .info = {(uint64_t)rank, 1, rank, 9, host, call},
						 .world_size = 2,
						 .threads = &thread,
						 .thread_count = 1,
						 .comms = &comm,
						 .comm_count = 1});
	}
	live_encode(&state, bytes);
	render_hang(&state, hang);
	live_free(&state);
}

static int hang_of_bytes(const char *bytes, size_t size, struct buffer *hang)
{
	struct live_state state = {0};
	const int error = live_merge(&state, bytes, size);

	hang->size = 0;
	render_waits(&state, hang);
	render_waits_dot(&state, hang);
	hang->size = 0;
	render_hang(&state, hang);
	live_free(&state);
	return error;
}

static void a_live_state_travels_whole_and_any_bytes_are_safe(void **state)
{
	struct buffer bytes = {0}, before = {0}, after = {0};
	size_t refused = 0;

	(void)state;
	encode_a_deadlock(&bytes, &before);
	assert_int_equal(hang_of_bytes(bytes.data, bytes.size, &after), 0);
	assert_string_equal(buffer_text(&after), buffer_text(&before));
	assert_non_null(strstr(before.data, "deadlock: ranks 0,1\n"));
	for (size_t size = 1; size < bytes.size; size++)
		refused += hang_of_bytes(bytes.data, size, &after) != 0;
	assert_int_equal(refused, bytes.size - 2); /* all but the cut between the two processes */
	for (size_t at = 0; at < bytes.size; at++) {
		for (int bit = 0; bit < 8; bit++) {
			bytes.data[at] = (char)(bytes.data[at] ^ 1 << bit);
			hang_of_bytes(bytes.data, bytes.size, &after);
			assert_true(after.size > 0);
			bytes.data[at] = (char)(bytes.data[at] ^ 1 << bit);
		}
	}
	buffer_free(&bytes);
	buffer_free(&before);
	buffer_free(&after);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(late_blocks_get_the_shift_of_their_own_time),
		cmocka_unit_test(steady_clocks_keep_one_shift),
		cmocka_unit_test(a_ring_of_one_way_messages_bounds_every_shift),
		cmocka_unit_test(a_live_state_travels_whole_and_any_bytes_are_safe),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
