/* Finding steps in made-up programs, and telling their slowdowns. */
#include "tests/unit/unit.h"

#include "lib/abi/clock.h"
#include "lib/steps/slowdown.h"
#include "lib/totals/summary.h"

#define US NS_PER_US
#define MS NS_PER_MS

static struct summary *summary;
static struct process_info process;
static int64_t now_ns;

static void become(uint64_t job, int32_t rank)
{
	process = (struct process_info){
		2 * (job * 100 + (uint64_t)rank) + 1, job, rank, 1, &name_empty, &name_empty};
}

static void add(enum event_type type, const char *name, const char *site, int64_t ts,
		int64_t detail)
{
	struct event event = {.type = type,
			      .api = type == EVENT_RANGE ? API_USER : API_MPI,
			      .tid = 1,
			      .ts = ts,
			      .dur = now_ns - ts,
			      .name = name_pool_text(&summary->names, name),
			      .site = name_pool_text(&summary->names, site),
			      .function = &name_empty,
			      .process = &process};

	event.field[type == EVENT_COLL ? COLL_BYTES : MESSAGE_PEER].integer = detail;
	summary_add(summary, &event);
}

/* After some work, a brief call. */
static void call(int64_t work_ns, enum event_type type, const char *name, const char *site,
		 int64_t detail)
{
	now_ns += work_ns + US;
	add(type, name, site, now_ns - US, detail);
}

static void range(const char *name, int64_t since_ns)
{
	add(EVENT_RANGE, name, "", since_ns, 0);
}

static void reduce(int64_t work_ns)
{
	call(work_ns, EVENT_COLL, "MPI_Allreduce", "a.c:9", 8);
}

static int begin(void **state)
{
	(void)state;
	summary = summary_new();
	become(1, 0);
	now_ns = 0;
	call(0, EVENT_CALL, "MPI_Init", "a.c:1", 0);
	return 0;
}

static int end(void **state)
{
	(void)state;
	summary_free(summary);
	return 0;
}

static const struct phase *last_phase(void)
{
	const struct phase *phase = pacer_last_phase(pace_leader(&summary->pace));

	assert_non_null(phase);
	return phase;
}

static void assert_steps(uint64_t count, const char *ends_with)
{
	assert_string_equal(last_phase()->marker.name, ends_with);
	assert_int_equal(phase_end_step(last_phase()), count);
}

static void exchange(int64_t work_ns, const char *site)
{
	for (int64_t i = 0; i < 6; i++) {
		call(i ? 3 * US : work_ns, EVENT_SEND, "MPI_Send", site, i / 2);
		call(0, EVENT_RECV, "MPI_Wait", site, i / 2);
	}
}

TEST(a_step_that_now_and_then_does_more_is_one_step)
{
	for (int i = 0; i < 3000; i++)
		call(US, EVENT_COLL, "MPI_Bcast", "input.c:3", i % 7);
	for (int step = 1; step <= 2000; step++) {
		exchange(step % 20 ? 30 * US : 3 * MS, step % 20 ? "forward.c:1" : "borders.c:1");
		exchange(MS, "reverse.c:1");
		if (step % 50 == 0)
			reduce(US);
	}
	for (int i = 0; i < 30; i++)
		reduce(US);
	assert_steps(2000, "MPI_Wait");
	assert_int_equal(last_phase()->first_step, 0);
}

TEST(equal_calls_are_told_apart_by_the_work_between_them)
{
	for (int i = 0; i < 7 * 50; i++)
		call(i % 7 ? 2 * US : 10 * MS, EVENT_RECV, "MPI_Sendrecv", "", 1);
	assert_steps(50, "MPI_Sendrecv");
}

TEST(buckets_of_gradients_are_told_apart_by_their_sizes)
{
	for (int i = 0; i < 5 * 40; i++)
		call(4 * MS, EVENT_COLL, "ncclAllReduce", "", i % 5 ? 1 << 20 : 4096);
	assert_steps(40, "ncclAllReduce");
}

TEST(a_pause_or_a_varying_number_of_messages_changes_nothing)
{
	for (int step = 0; step < 60; step++) {
		for (int i = 0; i < step * step % 11 % 5; i++)
			call(US, EVENT_SEND, "MPI_Isend", "a.c:5", i);
		reduce(step % 10 == 9 ? 120 * MS : 20 * MS);
	}
	assert_steps(60, "MPI_Allreduce");
}

TEST(the_outermost_range_that_repeats_wins_even_if_it_is_long)
{
	for (int step = 0; step < 5; step++) {
		const int64_t began_ns = now_ns;
		SCOPED char *name = must_format("step %d", step);

		for (int i = 0; i < 200; i++) {
			reduce(10 * MS);
			range("layer", now_ns - 9 * MS);
		}
		range(name, began_ns);
	}
	range("main", 0);
	assert_steps(5, "step 0");
	assert_int_equal(last_phase()->start_ns, US);
}

TEST(an_optimizer_wins_and_a_rare_range_does_not)
{
	for (int i = 1; i <= 400; i++) {
		reduce(10 * MS);
		if (i % 50 == 0)
			range("checkpoint", now_ns - MS);
	}
	assert_steps(400, "MPI_Allreduce");
	for (int i = 0; i < 2; i++) {
		reduce(10 * MS);
		range("optimizer", now_ns - MS);
	}
	assert_steps(2, "optimizer");
}

TEST(a_pipeline_goes_by_its_last_rank)
{
	for (int32_t rank = 0; rank < 3; rank++) {
		become(1, rank);
		now_ns = MS;
		call(0, EVENT_COLL, "MPI_Barrier", "a.c:2", 0);
		for (int step = 0; step < 30; step++)
			call(rank ? 40 * MS : MS, rank == 2 ? EVENT_RECV : EVENT_SEND,
			     rank == 2 ? "MPI_Recv" : "MPI_Send", "a.c:4", 1);
	}
	assert_steps(30, "MPI_Recv");
	assert_int_equal(phase_mean_ns(last_phase()), 40 * MS + US);
}

TEST(numbers_go_on_through_phases_a_restart_and_the_next_job_in_bounded_memory)
{
	SCOPED_BUFFER bytes = {0};

	for (int i = 0; i < 100000; i++)
		reduce(100 * US);
	summary_encode(summary, PARTS_ALL, &bytes);
	assert_in_range(bytes.size, 1000, 30000);
	summary_free(summary);
	summary = summary_new();
	assert_int_equal(summary_merge(summary, bytes.data, bytes.size, PARTS_ALL, 0), 0);
	reduce(100 * US);
	assert_steps(100001, "MPI_Allreduce");
	for (int i = 0; i < 100; i++)
		call(50 * MS, EVENT_COLL, "MPI_Alltoall", "b.c:1", 8);
	assert_steps(100100, "MPI_Alltoall");
	pace_end_process(&summary->pace, process.key);
	become(2, 0);
	call(0, EVENT_CALL, "MPI_Init", "a.c:1", 0);
	for (int i = 0; i < 10; i++)
		reduce(MS);
	assert_steps(100110, "MPI_Allreduce");
}

TEST(calls_in_no_order_give_no_steps)
{
	uint32_t state_of_dice = 1;

	for (int i = 0; i < 20000; i++) {
		state_of_dice = state_of_dice * 1664525 + 1013904223;

		SCOPED char *site = must_format("a.c:%u", (state_of_dice >> 16) % 12);

		call((int64_t)(state_of_dice >> 22) * US, EVENT_SEND, "MPI_Send", site, 0);
		if (i % 1000 == 999)
			assert_null(pace_leader(&summary->pace));
	}
}

struct changes {
	struct pace_change items[4];
	size_t count;
};

/* An hour of steps of 100 ms, with 2% of noise and a long one now and then. */
static struct changes changes_with(uint64_t first, uint64_t last, double factor)
{
	struct step_end step = {0};
	struct slowdown *slowdown = slowdown_new(step);
	struct changes changes = {0};
	uint32_t dice = 7;

	while (++step.step < 36000 && changes.count < COUNT_OF(changes.items)) {
		dice = dice * 1664525 + 1013904223;
		step.ns += (int64_t)((98 * MS + (dice >> 10)) * (step.step % 97 ? 1 : 8) *
				     (step.step >= first && step.step <= last ? factor : 1));
		changes.count += slowdown_add(slowdown, step, &changes.items[changes.count]);
	}
	slowdown_free(slowdown);
	return changes;
}

TEST(only_a_lasting_change_is_a_slowdown_and_it_shows_within_five_steps)
{
	const struct changes lasting = changes_with(500, 899, 1.1);

	assert_int_equal(changes_with(0, 0, 1).count, 0);
	assert_int_equal(changes_with(500, 502, 3).count, 0);
	assert_int_equal(changes_with(500, 36000, 1.03).count, 0);
	assert_int_equal(changes_with(500, 36000, 0.5).count, 0);
	assert_int_equal(lasting.count, 2);
	assert_true(!lasting.items[0].is_recovery && lasting.items[1].is_recovery);
	assert_int_equal(lasting.items[0].before.step, 499);
	assert_in_range(lasting.items[0].shown.step, 500, 504);
	assert_in_range(lasting.items[0].latest.step, 500, 510);
	assert_in_range(lasting.items[1].shown.step, 900, 904);
}

#define PROGRAM(test) cmocka_unit_test_setup_teardown(test, begin, end)

int main(void)
{
	const struct CMUnitTest tests[] = {
		PROGRAM(a_step_that_now_and_then_does_more_is_one_step),
		PROGRAM(equal_calls_are_told_apart_by_the_work_between_them),
		PROGRAM(buckets_of_gradients_are_told_apart_by_their_sizes),
		PROGRAM(a_pause_or_a_varying_number_of_messages_changes_nothing),
		PROGRAM(the_outermost_range_that_repeats_wins_even_if_it_is_long),
		PROGRAM(an_optimizer_wins_and_a_rare_range_does_not),
		PROGRAM(a_pipeline_goes_by_its_last_rank),
		PROGRAM(numbers_go_on_through_phases_a_restart_and_the_next_job_in_bounded_memory),
		PROGRAM(calls_in_no_order_give_no_steps),
		cmocka_unit_test(
			only_a_lasting_change_is_a_slowdown_and_it_shows_within_five_steps),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
