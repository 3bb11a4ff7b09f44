/* Samples put down to kernels, and what `why` makes of the run queue and of devices' readings. */
#include <string.h>

#include "lib/views/views.h"
#include "tests/unit/made_run.h"
#include "tests/unit/unit.h"

#define STEPS 10

static struct buffer text;

/* With single spaces between a table's columns. */
static void squeeze(struct buffer *raw)
{
	text.size = 0;
	for (const char *at = buffer_text(raw); *at; at++)
		if (*at != ' ' || (text.size && !strchr(" \n", text.data[text.size - 1])))
			buffer_putc(&text, *at);
	buffer_text(&text);
}

#define assert_has(words)              \
	if (!strstr(text.data, words)) \
	fail_msg("no '%s' in:\n%s", words, text.data)
#define assert_lacks(words)           \
	if (strstr(text.data, words)) \
	fail_msg("'%s' in:\n%s", words, text.data)

static void add_to(struct summary *summary, int32_t rank, const char *name, struct event event)
{
	event.process =
		&(struct process_info){(uint64_t)rank + 2, 1, rank, 9, &name_empty, &name_empty};
	event.name = name_pool_text(&summary->names, name);
	summary_add(summary, &event);
}

/* Sample n covers the nth 100 ns, and has the value n. */
static void add_samples(struct summary *summary, int64_t first, int64_t end)
{
	for (int64_t n = first; n < end; n++)
		add_to(summary, 0, "bytes",
		       (struct event){.type = EVENT_COUNTER,
				      .api = API_CUDA,
				      .ts = 100 * (n + 1),
				      .field = {{.real = (double)n}, {1 + 5}, {100}, {1}}});
}

static void add_kernel(struct summary *summary, const char *name, int64_t start, int64_t end,
		       int64_t device)
{
	add_to(summary, 0, name,
	       (struct event){.type = EVENT_KERNEL,
			      .api = API_CUDA,
			      .ts = start,
			      .dur = end - start,
			      .field[KERNEL_DEVICE].integer = device});
}

static void add_kernels(struct summary *summary)
{
	add_kernel(summary, "beside", 200, 300, 0);
	add_kernel(summary, "long", 50, 495, 0);
	add_kernel(summary, "brief", 510, 590, 0);
	for (int64_t start = 600; start < 800; start += 10)
		add_kernel(summary, "many", start, start + 10, 0);
	add_kernel(summary, "elsewhere", 0, 900, 1);
}

TEST(samples_and_kernels_pair_alike_in_any_order)
{
	for (int64_t early = 0; early <= 9; early++) {
		struct summary *summary = summary_new(), *copy = summary_new();
		SCOPED_BUFFER stored = {0};
		SCOPED_BUFFER raw = {0};

		add_to(summary, -1, "count bytes", (struct event){.type = EVENT_CONTROL});
		add_samples(summary, 0, early);
		add_kernels(summary);
		add_samples(summary, early, 9);
		summary_encode(summary, PARTS_ALL, &stored);
		assert_int_equal(summary_merge(copy, stored.data, stored.size, PARTS_ALL, 0), 0);
		render_counters(&(struct view){"s1", copy, ALL_RANKS, 0, NULL}, &raw);
		squeeze(&raw);
		assert_string_equal(
			text.data,
			"SAMPLES MEAN MIN MAX TOTAL RANKS SCOPE NAME\n"
			"9 4 0 8 36 1 device:5 bytes\n"
			"1 2 2 2 2 1 kernel:beside bytes\n"
			"0 - - - - 1 kernel:brief bytes (the kernel is too short for a sample)\n"
			"4 2.5 1 4 10 1 kernel:long bytes\n"
			"2 6.5 6 7 13 1 kernel:many bytes\n");
		summary_free(summary);
		summary_free(copy);
	}
}

TEST(what_waits_to_be_paired_is_bounded)
{
	struct summary *summary = summary_new();
	SCOPED_BUFFER raw = {0};

	add_samples(summary, 0, 100000);
	add_kernel(summary, "endless", 0, 100 * INT64_C(100000), 0);
	render_counters(&(struct view){"s1", summary, ALL_RANKS, 0, NULL}, &raw);
	squeeze(&raw);
	assert_has("\n18080 90959.5 81920 99999 ");
	summary_free(summary);
}

/* How one rank fares in each step. */
struct lot {
	int64_t running_ms, queued_ms; /* at work */
	int64_t sleeping_ms;
	bool queues_in_calls;
	const char *cpus;
	int64_t kernel_ms;
};

struct gpu {
	const char *ranks, *throttle;
	int64_t busy_pct, clock_mhz;
};

static void read_gpus(const struct gpu *gpus)
{
	const struct process_info daemon = {8, 0, -1, 1, &name_empty, &name_empty};

	for (int64_t i = 0; gpus && gpus[i].ranks; i++)
		block_add_event(
			run.encoders,
			&(struct event){
				.type = EVENT_DEVICE,
				.ts = latest_rank(),
				.name = &name_empty,
				.process = &daemon,
				.field = {[DEVICE_HOST].text = made_name("node7"),
					  [DEVICE_NUMBER].integer = i,
					  [DEVICE_BUS].text = &name_empty,
					  [DEVICE_UUID].text = &name_empty,
					  [DEVICE_RANKS].text = made_name(gpus[i].ranks),
					  [DEVICE_BUSY_PCT].integer = 1 + gpus[i].busy_pct,
					  [DEVICE_CLOCK_MHZ].integer = 1 + gpus[i].clock_mhz,
					  [DEVICE_THROTTLE].text = made_name(gpus[i].throttle)}});
}

static void read_run_queue(int rank, const struct lot *lot, int64_t since)
{
	const int64_t now = run.ranks[rank].now;
	const int64_t rest =
		now - since - (lot->running_ms + lot->queued_ms + lot->sleeping_ms) * MS;
	const int64_t queued_in_calls = lot->queues_in_calls ? rest : 0;

	emit(rank, "", now, now,
	     (struct event){.type = EVENT_RUNQUEUE,
			    .field = {{1},
				      {now - since},
				      {lot->running_ms * MS},
				      {lot->queued_ms * MS + queued_in_calls},
				      {.text = made_name(lot->cpus ?: "")}}});
}

/* Rank 1 of three has a lot of its own. `text` gets `why`, and then `causes`. */
static void analyse(struct lot usual, struct lot other, const struct gpu *gpus)
{
	struct analysis *analysis;
	SCOPED_BUFFER raw = {0};

	begin_run(3, 3);
	open_world();
	for (int step = 0; step < STEPS; step++) {
		const int64_t since = latest_rank();

		FOR_EACH_RANK(rank) {
			const struct lot *lot = rank == 1 ? &other : &usual;

			work(rank, (lot->running_ms + lot->queued_ms + lot->sleeping_ms) * MS);
			if (lot->kernel_ms)
				launch(rank, 0, "relax", lot->kernel_ms * MS, 0);
			synchronize(rank, 0);
		}
		meet("MPI_Allreduce", 8, 0);
		FOR_EACH_RANK(rank)
			read_run_queue(rank, rank == 1 ? &other : &usual, since);
		read_gpus(gpus);
	}
	close_world();
	store_run();
	assert_int_equal(
		analysis_open(&analysis, &run.task, &WHOLE_SESSION, &(struct step_bounds){0}), 0);
	assert_int_equal(analysis_render_why(analysis, &raw), 0);
	assert_int_equal(analysis_render_causes(analysis, &raw), 0);
	analysis_close(analysis);
	end_run();
	squeeze(&raw);
}

#define LOT(...) ((struct lot){.running_ms = __VA_ARGS__})

TEST(a_rank_that_queues_is_descheduled)
{
	analyse(LOT(10), LOT(10, .queued_ms = 10), NULL);
	assert_has("slowed by: ranks 1\n");
	assert_has(", because it is descheduled, and waits for a processor.\n");
	assert_has("NAME\n100000000 50.0 1 descheduled ");
	analyse(LOT(10), LOT(17, .queued_ms = 3), NULL);
	assert_has("; 30% of that is because it is descheduled");
	assert_has(" 1 compute ");
}

TEST(more_work_is_not_however_crowded_the_machine)
{
	const struct lot cases[][2] = {
		{LOT(10), LOT(20)},
		{LOT(10, .queued_ms = 30), LOT(20, .queued_ms = 60)},
		{LOT(1, .sleeping_ms = 10, .queues_in_calls = true),
		 LOT(1, .sleeping_ms = 30, .queued_ms = 2)},
	};

	for (size_t i = 0; i < COUNT_OF(cases); i++) {
		analyse(cases[i][0], cases[i][1], NULL);
		assert_has(" 1 compute ");
		assert_lacks("descheduled");
	}
}

TEST(queueing_that_no_cause_tells_of_gets_a_sentence)
{
	analyse(LOT(10, .queued_ms = 30), LOT(10, .queued_ms = 30), NULL);
	assert_has("\nRanks 0-2 have work but no processor for at least 75% of the time.\n");
	analyse(LOT(10, .queued_ms = 10, .cpus = "3,67"), LOT(10, .cpus = "4,68"), NULL);
	assert_has(
		"\nRanks 0,2 are bound to one core (CPU 3,67), and wait for it 50% of the time.\n");
	assert_lacks("no processor");
}

TEST(a_throttled_clock_explains_slow_kernels_as_far_as_it_goes)
{
	struct gpu gpus[] = {
		{"0", "none", 50, 1800}, {"1", "thermal", 99, 900}, {"2", "none", 50, 1800}, {0}};

	analyse(LOT(0, .kernel_ms = 10), LOT(0, .kernel_ms = 20), gpus);
	assert_has("in kernel relax, because its device is throttled, to 900 MHz against 1800.\n");
	assert_has(
		"\nDevice 1 of node7, which serves rank 1, throttles (thermal) in 10 of 10 readings.\n");
	assert_has("NAME\n100000000 50.0 1 throttled - relax\n");
	gpus[1].clock_mhz = 1750;
	analyse(LOT(0, .kernel_ms = 10), LOT(0, .kernel_ms = 20), gpus);
	assert_has(" 1 kernel - relax\n");
	assert_lacks("because");
	gpus[1] = (struct gpu){"1", "none", 99, 900};
	analyse(LOT(0, .kernel_ms = 10), LOT(0, .kernel_ms = 20), gpus);
	assert_lacks("throttle");
}

TEST(ranks_that_share_a_gpu_are_told_of_only_beside_an_idle_one)
{
	struct gpu gpus[] = {
		{"0-1", "none", 99, 1800}, {"", "none", 0, 200}, {"2", "none", 50, 1800}, {0}};

	analyse(LOT(0, .kernel_ms = 10), LOT(0, .kernel_ms = 10), gpus);
	assert_has("\nRanks 0-1 share one GPU, device 0 of node7, while device 1 there is idle.\n");
	gpus[1].busy_pct = 80;
	analyse(LOT(0, .kernel_ms = 10), LOT(0, .kernel_ms = 10), gpus);
	assert_lacks("share");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(samples_and_kernels_pair_alike_in_any_order),
		cmocka_unit_test(what_waits_to_be_paired_is_bounded),
		cmocka_unit_test(a_rank_that_queues_is_descheduled),
		cmocka_unit_test(more_work_is_not_however_crowded_the_machine),
		cmocka_unit_test(queueing_that_no_cause_tells_of_gets_a_sentence),
		cmocka_unit_test(a_throttled_clock_explains_slow_kernels_as_far_as_it_goes),
		cmocka_unit_test(ranks_that_share_a_gpu_are_told_of_only_beside_an_idle_one),
	};
	const int failures = cmocka_run_group_tests(tests, NULL, NULL);

	buffer_free(&text);
	return failures;
}
