/* The analysis of made-up runs, whose right answers are exact. */
#include <errno.h>
#include <string.h>

#include "lib/analysis/whatif.h"
#include "tests/unit/made_run.h"
#include "tests/unit/unit.h"

#define STEPS 10

static struct analysis *analysis;
static struct buffer text;

static void analyse_window(struct window window, struct step_bounds steps)
{
	if (analysis)
		analysis_close(analysis);
	store_run();
	assert_int_equal(analysis_open(&analysis, &run.task, &window, &steps), 0);
}

static void analyse(void)
{
	analyse_window(WHOLE_SESSION, (struct step_bounds){0});
}

/* With single spaces between a table's columns. */
static const char *read_file_of(int (*render)(struct analysis *, struct buffer *))
{
	SCOPED_BUFFER raw = {0};

	assert_int_equal(render(analysis, &raw), 0);
	text.size = 0;
	for (const char *at = buffer_text(&raw); *at; at++)
		if (*at != ' ' || (text.size && !strchr(" \n", text.data[text.size - 1])))
			buffer_putc(&text, *at);
	return buffer_text(&text);
}

#define assert_has(file, words)                                   \
	if (!strstr(read_file_of(analysis_render_##file), words)) \
	fail_msg("no '%s' in:\n%s", words, buffer_text(&text))
#define assert_top_cause(words) assert_has(causes, "NAME\n" words)

static void assert_verdict(const char *line)
{
	if (strncmp(read_file_of(analysis_render_why), line, strlen(line)) != 0)
		fail_msg("not '%s':\n%s", line, buffer_text(&text));
}

static int64_t predicted_ns(const char *changes)
{
	struct failure why;

	text.size = 0;
	if (whatif_render(analysis, changes, &text, &why))
		fail_msg("%s", why.text);
	return strtoll(strstr(buffer_text(&text), "predicted_ns ") + strlen("predicted_ns "), NULL,
		       10);
}

static int64_t caused_ns(int rank)
{
	const struct rank_blame *blame;

	assert_true(analysis_blame(analysis, &blame) > (size_t)rank);
	return blame[rank].wait_caused_ns;
}

/* Each works for 10 ms, and one for 10 more. */
static void work_all(int slow)
{
	FOR_EACH_RANK(rank)
		work(rank, rank == slow ? 20 * MS : 10 * MS);
}

static void allreduce(void)
{
	meet("MPI_Allreduce", 8, 0);
}

static void run_steps(int size, void (*take_step)(int step))
{
	begin_run(size, size);
	open_world();
	for (int step = 0; step < STEPS; step++)
		take_step(step);
	close_world();
	analyse();
}

static void healthy_step(int step)
{
	FOR_EACH_RANK(rank)
		work(rank, step % 4 == 1 ? 90 * MS : 10 * MS);
	allreduce();
}

TEST(steps_that_are_long_for_all_blame_nobody)
{
	run_steps(4, healthy_step);
	assert_verdict("none\nThe run takes 340 ms (4 ranks).\n");
	assert_string_equal(read_file_of(analysis_render_causes),
			    "GAIN_NS PCT RANKS KIND SITE NAME\n");
	assert_has(efficiency, "parallel 1.0000\n");
}

static void chain_step(int step)
{
	(void)step;
	work_all(1);
	run.site = "halo.c:41";
	for (int rank = 1; rank < run.size; rank++)
		pass(rank - 1, rank, 0);
	run.site = "solver.c:102";
	allreduce();
}

TEST(a_delay_is_charged_to_where_it_began_and_not_to_the_last_to_arrive)
{
	run_steps(4, chain_step);
	assert_verdict(
		"slowed by: ranks 1\nThe run takes 200 ms and could take 100 ms (4 ranks).\n");
	assert_top_cause(
		"100000000 50.0 1 compute solver.c:102 between MPI_Allreduce (solver.c:102) and MPI_Recv (halo.c:41)\n");
	assert_has(efficiency, "parallel 0.6250\nload_balance 0.6250\ncommunication 1.0000\n");
	assert_has(path, "NAME\n200000000 100.0 1 compute");
	assert_int_equal(caused_ns(1), 3 * STEPS * 10 * MS);
	assert_int_equal(caused_ns(0) + caused_ns(2) + caused_ns(3), 0);
	assert_int_equal(predicted_ns("ranks 1 like-peers"), 100 * MS);
	assert_int_equal(predicted_ns("ranks 0,2-3 like-peers"), 200 * MS);
	/* Two messages after the slow rank, and two rounds of the collective. */
	assert_int_equal(predicted_ns("latency +1ms"), (200 + 4 * STEPS) * MS);
}

static void pipeline_step(int step)
{
	(void)step;
	FOR_EACH_RANK(rank) {
		work(rank, rank == 1 ? 20 * MS : 10 * MS);
		if (rank + 1 == run.size)
			break;

		const int64_t met = MAX(run.ranks[rank].now, run.ranks[rank + 1].now);

		call_until(rank, "MPI_Ssend", met, message(EVENT_SEND, rank + 1, 8, 0));
		call_until(rank + 1, "MPI_Recv", met, message(EVENT_RECV, rank, 8, 0));
	}
}

TEST(a_slow_stage_holds_up_those_before_and_after_it)
{
	run_steps(4, pipeline_step);
	assert_verdict("slowed by: ranks 1\n");
	/* Nine more steps of 10 ms, after the first has reached the last rank. */
	assert_int_equal(predicted_ns("ranks 1 like-peers"), 120 * MS);
	assert_true(caused_ns(1) > 5 * (caused_ns(0) + caused_ns(2) + caused_ns(3)));
}

static void two_step(int step)
{
	(void)step;
	work_all(1);
	work(2, 6 * MS);
	allreduce();
}

TEST(mending_one_of_two_slow_ranks_gains_only_the_difference)
{
	run_steps(4, two_step);
	assert_verdict("slowed by: ranks 1\n");
	assert_top_cause("40000000 20.0 1 compute");
	assert_has(causes, "\n0 0.0 2 compute");
	assert_has(why, "mending all of them would gain 50%");
	assert_int_equal(predicted_ns("ranks 1 like-peers\nranks 2 like-peers"), 100 * MS);
}

static void two_in_chain_step(int step)
{
	work(0, 6 * MS);
	work(3, 10 * MS);
	work(1, -10 * MS);
	chain_step(step);
}

TEST(a_lesser_straggler_shares_its_blame_with_the_rank_that_sets_the_pace)
{
	/* Ranks 1 and 2 wait 6 ms for rank 0, and then all three wait 4 ms for rank 3. */
	run_steps(4, two_in_chain_step);
	assert_int_equal(caused_ns(0), STEPS * 8 * MS);
	assert_int_equal(caused_ns(3), STEPS * 16 * MS);
}

static void pair_in_chain_step(int step)
{
	work(3, 10 * MS);
	chain_step(step);
}

TEST(slow_ranks_are_found_though_they_are_most_of_those_that_make_their_calls)
{
	run_steps(4, pair_in_chain_step);
	assert_verdict("slowed by: ranks 1,3\n");
}

static void twin_step(int step)
{
	(void)step;
	work_all(1);
	work(3, 10 * MS);
	allreduce();
}

TEST(ranks_that_are_equally_slow_are_one_cause)
{
	run_steps(5, twin_step);
	assert_verdict("slowed by: ranks 1,3\n");
	assert_top_cause("100000000 50.0 1,3 compute");
}

static void rotating_step(int step)
{
	work_all(step % run.size);
	allreduce();
}

TEST(ranks_that_take_turns_are_uneven_work)
{
	run_steps(5, rotating_step);
	assert_verdict("slowed by: uneven work\n");
	assert_has(causes, " all compute");
	assert_has(efficiency, "load_balance 1.0000\ncommunication 0.6000\nserialization 0.6000\n");
}

static void pausing_step(int step)
{
	work_all(-1);
	work(2, step % 5 == 3 ? 50 * MS : 0);
	allreduce();
}

static void mishap_step(int step)
{
	work_all(step == 4 ? 2 : -1);
	allreduce();
}

TEST(pauses_are_a_cause_but_one_mishap_is_not)
{
	run_steps(4, pausing_step);
	assert_top_cause("100000000 50.0 2 compute");
	run_steps(4, mishap_step);
	assert_verdict("none\n");
	assert_has(why, "too irregular");
}

static void relay_step(int step)
{
	(void)step;
	FOR_EACH_RANK(rank) {
		run.site = rank ? "ring.c:20" : "ring.c:10";
		work(rank, 10 * MS);
		pass(rank, (rank + 1) % run.size, 0);
	}
}

static void master_step(int step)
{
	(void)step;
	work(0, 10 * MS);
	for (int rank = 1; rank < run.size; rank++) {
		run.site = "master.c:10";
		call_until(0, "MPI_Send", 0, message(EVENT_SEND, rank, 8, 0));
		run.site = "worker.c:10";
		call_until(rank, "MPI_Recv", run.ranks[0].now, message(EVENT_RECV, 0, 8, 0));
		work(rank, 10 * MS);
		call_until(rank, "MPI_Send", 0, message(EVENT_SEND, 0, 8, 0));
	}
	run.site = "master.c:20";
	for (int rank = 1; rank < run.size; rank++)
		call_until(0, "MPI_Recv", run.ranks[rank].now, message(EVENT_RECV, rank, 8, 0));
}

TEST(a_master_is_blamed_for_serial_work_but_not_the_first_of_a_relay)
{
	run_steps(4, master_step);
	assert_verdict("slowed by: ranks 0\n");
	assert_has(why, "on work that no other rank shares");
	run_steps(4, relay_step);
	assert_verdict("none\n");
}

static void rooted_step(int step)
{
	(void)step;
	FOR_EACH_RANK(rank)
		call_until(rank, "MPI_Bcast", run.ranks[0].now, collective_of(rank, API_MPI, 0, 8));
	work_all(3);

	const int64_t end = latest_rank();

	FOR_EACH_RANK(rank)
		call_until(rank, "MPI_Reduce", rank ? 0 : end, collective_of(rank, API_MPI, 0, 8));
}

TEST(a_root_passes_a_delay_on)
{
	run_steps(4, rooted_step);
	assert_top_cause("100000000 50.0 3 compute");
	assert_int_equal(caused_ns(0), 0);
}

/* Each posts a receive from the left and a send to the right, and then waits for both. */
static void exchange(const char *completion, bool polls)
{
	int64_t posted[8];

	FOR_EACH_RANK(rank) {
		posted[rank] = run.ranks[rank].now;
		call_until(rank, "MPI_Irecv", 0,
			   call_of(API_MPI, CALL_REQUEST, ++run.ranks[rank].ids));
		call_until(
			rank, "MPI_Isend", 0,
			message(EVENT_SEND, (rank + 1) % run.size, 1 << 20, ++run.ranks[rank].ids));
	}
	FOR_EACH_RANK(rank) {
		const struct made_rank *made = &run.ranks[rank];
		const int left = (rank + run.size - 1) % run.size;
		const int64_t end =
			MAX(made->now, MAX(posted[left], posted[(rank + 1) % run.size]));

		if (polls && end > made->now)
			call_until(rank, completion, end, call_of(API_MPI, CALL_REPEAT, 50));
		emit(rank, completion, made->now, end,
		     nested(message(EVENT_RECV, left, 1 << 20, made->ids - 1)));
		emit(rank, completion, end, end, completion_of(made->ids));
		call_until(rank, completion, end, call_of(API_MPI, CALL_BYTES, 0));
	}
}

static void waitall_step(int step)
{
	(void)step;
	work_all(2);
	exchange("MPI_Waitall", false);
}

static void testall_step(int step)
{
	(void)step;
	work_all(2);
	exchange("MPI_Testall", true);
}

TEST(large_senders_wait_too_in_a_wait_or_a_loop_of_polls)
{
	run_steps(5, waitall_step);
	assert_top_cause("100000000 50.0 2 compute");
	assert_has(why,
		   "Ranks 1,3 wait for it in MPI_Waitall, and ranks 0,4 in turn in MPI_Waitall.");
	run_steps(5, testall_step);
	assert_top_cause("100000000 50.0 2 compute");
}

static void kernel_step(int step)
{
	(void)step;
	FOR_EACH_RANK(rank) {
		launch(rank, 0, "void relax(float*)", rank == 2 ? 12 * MS : 2 * MS, 0);
		synchronize(rank, 0);
		if (rank == 3)
			launch(rank, 0, "statistics", 7 * MS, 0);
		work(rank, 8 * MS);
		synchronize(rank, 0);
	}
	allreduce();
}

TEST(a_slow_kernel_is_named_and_a_hidden_one_is_worth_nothing)
{
	const struct rank_blame *blame;

	run_steps(4, kernel_step);
	assert_top_cause("100000000 50.0 2 kernel - void relax(float*)\n");
	assert_int_equal(analysis_blame(analysis, &blame), 4);
	assert_string_equal(blame[2].kernel, "void relax(float*)");
	assert_int_equal(blame[2].times_last, STEPS);
	assert_null(blame[3].kernel);
	assert_int_equal(predicted_ns("kernel statistics 10x"), 200 * MS);
	assert_int_equal(predicted_ns("kernel relax 2x"), 140 * MS);
	/* At half the speed it no longer hides behind the host's work. */
	assert_int_equal(predicted_ns("kernel stat* 0.25x"), 300 * MS);
	assert_has(efficiency, "device_parallel 0.3125\ndevice_load_balance 0.5208\n");
}

/* The collective is on a stream of its own, which waits for the computing one by an event. */
static void nccl_step(int step)
{
	int64_t ready[4] = {0}, all_ready = 0;

	(void)step;
	FOR_EACH_RANK(rank) {
		ready[rank] = launch(rank, 0, "backward", rank == 3 ? 19 * MS : 9 * MS, 0);
		all_ready = MAX(all_ready, ready[rank]);
	}
	FOR_EACH_RANK(rank) {
		const int64_t end = all_ready + MS / 2;

		launch(rank, 1, "ncclDevKernel_AllReduce", end - ready[rank], ready[rank]);
		emit(rank, "ncclAllReduce", ready[rank], end,
		     collective_of(rank, API_NCCL, -1, 1 << 20));
		launch(rank, 0, "optimize", MS / 2, end);
		synchronize(rank, 0);
	}
}

TEST(collectives_on_devices_are_followed_across_streams)
{
	run_steps(4, nccl_step);
	assert_top_cause("100000000 50.0 3 kernel - backward\n");
	assert_int_equal(caused_ns(3), 3 * STEPS * 10 * MS);
	assert_int_equal(predicted_ns("network ideal"), 195 * MS);
	assert_has(efficiency, "load_balance 0.6154\n");
}

static void blocking_step(int step)
{
	(void)step;
	FOR_EACH_RANK(rank) {
		struct made_rank *made = &run.ranks[rank];
		const int64_t end = made->now + (rank == 1 ? 20 * MS : 10 * MS);

		emit(rank, "relax", made->now, end,
		     (struct event){.type = EVENT_KERNEL,
				    .api = API_CUDA,
				    .field[KERNEL_CORR] = {++made->ids}});
		call_until(rank, "cudaLaunchKernel", end, call_of(API_CUDA, CALL_CORR, made->ids));
	}
	allreduce();
}

TEST(a_kernel_that_runs_within_its_launch_is_still_the_cause)
{
	run_steps(4, blocking_step);
	assert_top_cause("100000000 50.0 1 kernel - relax\n");
}

/* All begin it at once, but it moves on only when the slow rank comes back to the library. */
static void overlapping_step(int step)
{
	(void)step;
	FOR_EACH_RANK(rank) {
		struct event begun = collective_of(rank, API_MPI, -1, 8);

		begun.field[COLL_REQUEST].integer = ++run.ranks[rank].ids;
		call_until(rank, "MPI_Iallreduce", run.ranks[rank].now + US, begun);
	}
	work_all(2);

	const int64_t end = latest_rank();

	FOR_EACH_RANK(rank) {
		emit(rank, "MPI_Wait", end, end, completion_of(run.ranks[rank].ids));
		call_until(rank, "MPI_Wait", end, call_of(API_MPI, CALL_BYTES, 0));
	}
}

TEST(a_non_blocking_collective_waits_for_a_member_that_is_away)
{
	run_steps(4, overlapping_step);
	assert_top_cause("100000000 50.0 2 compute");
}

static void launching_step(int step)
{
	(void)step;
	FOR_EACH_RANK(rank) {
		for (int i = 0; i < 100; i++) {
			launch(rank, 0, "tiny", 10 * US, 0);
			work(rank, 100 * US);
		}
		synchronize(rank, 0);
	}
	allreduce();
}

TEST(devices_that_wait_for_launches_are_slowed_by_the_host)
{
	run_steps(2, launching_step);
	assert_verdict("slowed by: host\n");
	assert_has(causes, " all launch");
}

static void range(int rank, const char *name, int64_t ns)
{
	call_until(rank, name, run.ranks[rank].now + ns,
		   (struct event){.type = EVENT_RANGE, .api = API_USER});
}

static void input_step(int step)
{
	char name[16];

	snprintf(name, sizeof(name), "step %d", step);
	FOR_EACH_RANK(rank) {
		range(rank, "data", 4 * MS);
		range(rank, name, 6 * MS - 1);
	}
	meet("MPI_Allreduce", 8, 1);
}

static void crowded_input_step(int step)
{
	FOR_EACH_RANK(rank) {
		range(rank, "data", 2 * MS);
		work(rank, 10 * MS);
	}
	meet("MPI_Allreduce", 8, step % 2 ? 16 * MS : 1);
}

TEST(a_short_wait_for_input_on_a_crowded_machine_is_no_cause)
{
	run_steps(2, crowded_input_step);
	assert_verdict("none\n");
}

TEST(ranges_name_the_work_and_can_be_sped_up)
{
	run_steps(2, input_step);
	assert_verdict("slowed by: host\n");
	assert_top_cause("40000000 40.0 all input - data\n");
	assert_has(path, " compute - step #\n");
	assert_int_equal(predicted_ns("range step * 2x"), 70 * MS);
}

static void run_ring(int ranks_per_node, int slow_sender, int64_t flight_ns, int64_t clock_error_ns)
{
	begin_run(4, ranks_per_node);
	run.task.clock_error_ns = clock_error_ns;
	open_world();
	for (int step = 0; step < STEPS; step++) {
		work_all(-1);
		FOR_EACH_RANK(rank)
			pass(rank, (rank + 1) % 4,
			     slow_sender < 0 || rank == slow_sender ? flight_ns : 0);
		allreduce();
	}
	close_world();
	analyse();
}

TEST(slow_transfers_are_communication_unless_clocks_or_the_scheduler_explain_them)
{
	run_ring(1, -1, MS, 0);
	assert_verdict("slowed by: communication\n");
	assert_int_equal(predicted_ns("network ideal"), 100 * MS);
	assert_has(efficiency, "transfer 0.7143\n");
	run_ring(1, 2, 5 * MS, 0);
	assert_verdict("slowed by: communication\n");
	assert_has(why, "messages from rank 2 to rank 3 each take 5.00 ms longer");
	run_ring(1, -1, MS, 2 * MS);
	assert_verdict("unknown: what stands out is less than the clocks' error of 2.00 ms\n");
	/* Within a node, eight bytes cannot take a millisecond. */
	run_ring(4, -1, MS, 0);
	assert_verdict("none\n");
	assert_has(why, "Irregular delays");
}

TEST(clocks_that_put_a_receive_before_its_send_change_little)
{
	begin_run(4, 1);
	run.task.clock_error_ns = 50 * US;
	run.ranks[2].skew = -40 * US;
	open_world();
	for (int step = 0; step < STEPS; step++)
		chain_step(step);
	close_world();
	analyse();
	assert_verdict("slowed by: ranks 1\n");
	assert_in_range(predicted_ns("ranks 1 like-peers"), 100 * MS, 101 * MS);
}

TEST(after_an_attach_collectives_are_aligned_by_their_times)
{
	begin_run(4, 4);
	for (int step = 0; step < 3 * STEPS; step++) {
		FOR_EACH_RANK(rank) {
			run.ranks[rank].is_untraced = step < 2 * rank;
			run.ranks[rank].collectives *= step > 2 * rank;
		}
		chain_step(step);
	}
	analyse();
	assert_verdict("slowed by: ranks 1\n");
	assert_in_range(predicted_ns("ranks 1 like-peers"), 230 * MS, 240 * MS);
	assert_int_equal(caused_ns(0) + caused_ns(2) + caused_ns(3), 0);
}

static void run_with_untraced(int untraced)
{
	begin_run(4, 4);
	run.ranks[untraced].is_untraced = true;
	open_world();
	for (int step = 0; step < STEPS; step++) {
		work_all(1);
		allreduce();
	}
	close_world();
	analyse();
}

TEST(an_untraced_rank_is_a_doubt_and_nobody_takes_its_blame)
{
	run_with_untraced(1);
	assert_verdict(
		"unknown: 50% of the time is spent in MPI_Allreduce and its like, and rank 1 is not traced\n");
	run_with_untraced(3);
	assert_verdict("slowed by: ranks 1\n");
	assert_has(why, "Rank 3 is not traced");
}

static void run_with_losses(int every)
{
	begin_run(4, 4);
	open_world();
	for (int step = 0; step < 4 * STEPS; step++) {
		const bool loses = step % every == 5;

		work_all(-1);
		run.ranks[2].is_untraced = loses;
		allreduce();
		run.ranks[2].is_untraced = false;
		if (loses)
			call_until(2, "", 0,
				   (struct event){.type = EVENT_LOST, .field[LOST_COUNT] = {1}});
	}
	close_world();
	analyse();
}

TEST(lost_events_are_kept_clear_of_or_else_spoil_the_answer)
{
	run_with_losses(100);
	assert_verdict("none\n");
	assert_has(why, "1 event was lost, so this covers only from 0.190 s to 0.530 s.");
	run_with_losses(30);
	assert_has(why, "2 events were lost, so this covers only from 0.190 s to 0.480 s.");
	run_with_losses(6);
	assert_verdict("unknown: 6 events were lost\n");
	assert_string_equal(read_file_of(analysis_render_efficiency), "");
}

TEST(too_little_is_unknown)
{
	struct failure why;

	begin_run(2, 2);
	analyse();
	assert_verdict("unknown: too little was recorded\n");
	assert_int_equal(whatif_render(analysis, "network ideal", &text, &why), -ENODATA);
}

TEST(without_launches_every_queue_counts)
{
	begin_run(4, 4);
	open_world();
	for (int step = 0; step < STEPS; step++) {
		FOR_EACH_RANK(rank) {
			for (int queue = 0; queue < 50; queue++) {
				const int64_t start = run.ranks[rank].now;

				work(rank, rank == 2 && queue == 0 ? 10 * MS : MS / 5);
				emit(rank, queue ? "other" : "relax", start, run.ranks[rank].now,
				     (struct event){.type = EVENT_KERNEL,
						    .api = API_CUDA,
						    .field = {[KERNEL_QUEUE] = {queue}}});
			}
		}
		allreduce();
	}
	close_world();
	analyse();
	assert_has(causes, " 2 kernel - relax\n");
}

TEST(a_restarted_job_is_one_though_only_some_ranks_end_in_the_window)
{
	begin_run(4, 4);
	for (int step = 0; step < STEPS; step++) {
		work_all(2);
		allreduce();
	}
	emit(0, "", latest_rank(), latest_rank(),
	     (struct event){.type = EVENT_PROCESS,
			    .field = {[PROCESS_ACTION] = {PROCESS_DIED}, [PROCESS_ATTEMPT] = {2}}});
	analyse();
	assert_verdict("slowed by: ranks 2\n");
	assert_has(why, "(4 ranks");
}

TEST(a_window_and_its_steps_have_their_own_answers)
{
	int64_t bounds[STEPS + 1];

	begin_run(4, 4);
	open_world();
	bounds[0] = latest_rank();
	for (int step = 0; step < STEPS; step++) {
		work_all(step < 7 ? -1 : step - 6);
		allreduce();
		bounds[step + 1] = latest_rank();
	}
	close_world();
	analyse_window((struct window){bounds[1], .to_ns = bounds[7]},
		       (struct step_bounds){bounds + 1, 6});
	assert_verdict("none\nA step takes 10.0 ms (4 ranks, 6 steps, 60.0 ms).\n");
	analyse_window((struct window){bounds[8], .to_ns = bounds[9]},
		       (struct step_bounds){bounds + 8, 1});
	assert_verdict("slowed by: ranks 2\nA step takes 20.0 ms and could take 10.0 ms");
	analyse_window(WHOLE_SESSION, (struct step_bounds){bounds, STEPS});

	const struct step_waiting *waiting = analysis_step_waiting(analysis);

	for (int step = 0; step < STEPS; step++) {
		assert_true(waiting[step].is_covered);
		assert_int_equal(waiting[step].wait_ns, step < 7 ? 0 : 7500 * US);
		assert_int_equal(waiting[step].slowest, step < 7 ? -1 : step - 6);
	}
}

static void sample(int rank, const char *stack, int64_t ns)
{
	call_until(rank, "nanosleep", run.ranks[rank].now + ns,
		   (struct event){.type = EVENT_SAMPLE,
				  .site = made_name("util.c:5"),
				  .function = made_name("pause_for"),
				  .field[SAMPLE_STACK].text = made_name(stack)});
}

static void sampled_step(int step)
{
	(void)step;
	FOR_EACH_RANK(rank)
		sample(rank, "main;solve;advance;pause_for;nanosleep", 10 * MS);
	sample(1, "main;solve;refine_mesh;pause_for;nanosleep", 5 * MS);
	allreduce();
}

static void coarsely_sampled_step(int step)
{
	FOR_EACH_RANK(rank) {
		sample(rank, "main;log_loss", 10 * MS);
		run.ranks[rank].now -= 10 * MS;
	}
	input_step(step);
}

TEST(samples_name_nothing_that_all_do_in_less_than_a_tick)
{
	run_steps(2, coarsely_sampled_step);
	assert_top_cause("40000000 40.0 all input - data\n");
}

TEST(samples_name_the_function_that_differs)
{
	run_steps(4, sampled_step);
	assert_has(causes, " 1 compute - refine_mesh\n");
	run_steps(4, two_step);
	assert_has(why, "`gputrace ctl sample`");
}

TEST(a_programs_text_cannot_make_lines)
{
	begin_run(1, 1);
	for (int step = 0; step < STEPS; step++) {
		launch(0, 0, "a\nslowed by: host", MS, 0);
		synchronize(0, 0);
	}
	analyse();
	assert_has(why, "kernel a\\nslowed by: host");
	assert_has(path, "a\\nslowed by: host");
}

TEST(a_change_that_is_none_is_refused)
{
	static const char *const bad[] = {"",
					  "kernel",
					  "kernel 2x",
					  "kernel a 2",
					  "kernel a 0x",
					  "kernel a nanx",
					  "range a -1x",
					  "ranks x like-peers",
					  "ranks 1",
					  "network",
					  "network slow",
					  "latency 10",
					  "latency -1us",
					  "latency +2h",
					  "network ideal\nfaster"};
	struct failure why;

	for (size_t i = 0; i < COUNT_OF(bad); i++)
		assert_int_equal(whatif_check(bad[i], &why), -EINVAL);
	assert_int_equal(whatif_check(" Kernel  a b  1.5X\nlatency 3us", &why), 0);
	run_steps(4, kernel_step);
	assert_int_equal(whatif_render(analysis, "kernel relaxx 2x", &text, &why), -ESRCH);
	assert_int_equal(whatif_render(analysis, "ranks 4 like-peers", &text, &why), -ESRCH);
}

/* Events that no program could give: any types, times, peers and numbers. */
TEST(nonsense_gives_a_path_that_adds_up_all_the_same)
{
	static const char *const names[] = {"MPI_Waitall",   "MPI_Bcast", "MPI_Isend",
					    "MPI_Test",	     "MPI_Probe", "MPI_Win_fence",
					    "cudaMemcpy",    "clFinish",  "ncclKernel",
					    "MPI_Allreduce", "MPI_Ssend", "data"};
	static const enum event_type types[] = {EVENT_KERNEL, EVENT_COPY,  EVENT_CALL,
						EVENT_CALL,   EVENT_SEND,  EVENT_RECV,
						EVENT_COLL,   EVENT_RANGE, EVENT_REQUEST};
	static const enum api apis[] = {API_MPI, API_MPI, API_CUDA, API_NCCL};

	for (unsigned seed = 0; seed < 150; seed++) {
		unsigned chance = seed;
		const struct rank_blame *blame;
		int64_t total_ns = 0;

		begin_run(3, 2);
		run.task.clock_error_ns = seed % 3 * 40 * US;
		for (int i = 0; i < 200; i++) {
#define PICK(items) items[(size_t)rand_r(&chance) % COUNT_OF(items)]
			struct event event = {.type = PICK(types), .api = PICK(apis)};
			const int rank = rand_r(&chance) % 3;
			const int64_t start = (i * 10 + rand_r(&chance) % 60) * US;

			for (unsigned field = 0; field < event_field_count(event.type); field++)
				event.field[field].integer =
					rand_r(&chance) %
					(event_schemas[event.type].fields[field].choices ? 2 : 3);
			event.flags = rand_r(&chance) % 5 ? 0 : EVENT_NESTED;
			run.ranks[rank].tid = rand_r(&chance) % 4 / 3;
			emit(rank, PICK(names), start,
			     start + (event_is_span(event.type) ? rand_r(&chance) % 80 * US : 0),
			     event);
		}
		analyse();
		read_file_of(analysis_render_why);
		read_file_of(analysis_render_efficiency);
		analysis_blame(analysis, &blame);
		for (const char *row = read_file_of(analysis_render_path);
		     (row = strchr(row, '\n'));)
			total_ns += strtoll(++row, NULL, 10);
		assert_int_equal(total_ns, analysis_covered(analysis).to_ns -
						   analysis_covered(analysis).from_ns);
		assert_int_equal(predicted_ns("latency +0ns"), total_ns);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(steps_that_are_long_for_all_blame_nobody),
		cmocka_unit_test(
			a_delay_is_charged_to_where_it_began_and_not_to_the_last_to_arrive),
		cmocka_unit_test(a_slow_stage_holds_up_those_before_and_after_it),
		cmocka_unit_test(mending_one_of_two_slow_ranks_gains_only_the_difference),
		cmocka_unit_test(
			a_lesser_straggler_shares_its_blame_with_the_rank_that_sets_the_pace),
		cmocka_unit_test(
			slow_ranks_are_found_though_they_are_most_of_those_that_make_their_calls),
		cmocka_unit_test(ranks_that_are_equally_slow_are_one_cause),
		cmocka_unit_test(ranks_that_take_turns_are_uneven_work),
		cmocka_unit_test(pauses_are_a_cause_but_one_mishap_is_not),
		cmocka_unit_test(a_master_is_blamed_for_serial_work_but_not_the_first_of_a_relay),
		cmocka_unit_test(a_root_passes_a_delay_on),
		cmocka_unit_test(large_senders_wait_too_in_a_wait_or_a_loop_of_polls),
		cmocka_unit_test(a_slow_kernel_is_named_and_a_hidden_one_is_worth_nothing),
		cmocka_unit_test(collectives_on_devices_are_followed_across_streams),
		cmocka_unit_test(a_kernel_that_runs_within_its_launch_is_still_the_cause),
		cmocka_unit_test(a_non_blocking_collective_waits_for_a_member_that_is_away),
		cmocka_unit_test(devices_that_wait_for_launches_are_slowed_by_the_host),
		cmocka_unit_test(a_short_wait_for_input_on_a_crowded_machine_is_no_cause),
		cmocka_unit_test(ranges_name_the_work_and_can_be_sped_up),
		cmocka_unit_test(
			slow_transfers_are_communication_unless_clocks_or_the_scheduler_explain_them),
		cmocka_unit_test(clocks_that_put_a_receive_before_its_send_change_little),
		cmocka_unit_test(after_an_attach_collectives_are_aligned_by_their_times),
		cmocka_unit_test(an_untraced_rank_is_a_doubt_and_nobody_takes_its_blame),
		cmocka_unit_test(lost_events_are_kept_clear_of_or_else_spoil_the_answer),
		cmocka_unit_test(too_little_is_unknown),
		cmocka_unit_test(without_launches_every_queue_counts),
		cmocka_unit_test(a_restarted_job_is_one_though_only_some_ranks_end_in_the_window),
		cmocka_unit_test(a_window_and_its_steps_have_their_own_answers),
		cmocka_unit_test(samples_name_nothing_that_all_do_in_less_than_a_tick),
		cmocka_unit_test(samples_name_the_function_that_differs),
		cmocka_unit_test(a_programs_text_cannot_make_lines),
		cmocka_unit_test(a_change_that_is_none_is_refused),
		cmocka_unit_test(nonsense_gives_a_path_that_adds_up_all_the_same),
	};
	const int failures = cmocka_run_group_tests(tests, NULL, NULL);

	if (analysis)
		analysis_close(analysis);
	buffer_free(&text);
	end_run();
	return failures;
}
