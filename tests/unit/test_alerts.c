/* The ledger of alerts, and the judges of hangs and deaths, on made-up jobs and made-up time. */
#include <signal.h>
#include <stdio.h>
#include <string.h>

#include "lib/base/memory.h"
#include "lib/waits/alarms/deaths.h"
#include "lib/waits/alarms/vigil.h"
#include "lib/waits/diagnose.h"
#include "tests/unit/unit.h"

#define RANKS 4
#define JOB 9

static struct ledger ledger;
static struct vigil vigil;
static struct live_state live;
static struct buffer text;
static int64_t now;

static const char *rendered(const struct ledger *which)
{
	text.size = 0;
	ledger_render(which, &text);
	return buffer_text(&text);
}

static bool add(enum alert_kind kind, uint64_t key, const char *postmortem)
{
	return ledger_add(&ledger,
			  &(struct alert){kind, key, JOB, .text = "so", .postmortem = postmortem},
			  now);
}

static void begin(void)
{
	ledger_free(&ledger);
	live_free(&live);
	vigil = (struct vigil){0};
	now = 0;
	for (int32_t rank = 0; rank < RANKS; rank++) {
		struct live_process *process = ARRAY_PUSH(live.processes, live.process_count);

		*process = (struct live_process){.info = {(uint64_t)rank + 1, JOB, rank, 100 + rank,
							  &name_empty, &name_empty},
						 .world_size = RANKS,
						 .local_size = RANKS,
						 .flags = STATUS_MPI_STARTED};
		*ARRAY_PUSH(process->threads, process->thread_count) =
			(struct live_thread){.tid = 100 + rank,
					     .api = API_MPI,
					     .call = name_pool_text(&live.names, "MPI_Barrier"),
					     .range = &name_empty};
	}
}

TEST(one_cause_gives_one_row_and_text_stays_text)
{
	const struct alert alert = {ALERT_LEAK, 1,	   JOB,		  (int32_t[]){3, 1, 3},
				    3,		"a b.c:1", .text = "x\ny"};

	begin();
	assert_true(ledger_add(&ledger, &alert, 50));
	assert_false(ledger_add(&ledger, &alert, 60));
	assert_true(add(ALERT_UNSAFE, 1, NULL));
	assert_string_equal(rendered(&ledger),
			    "TS            KIND       RANKS SITE                 TEXT\n"
			    "50            leak       1,3   a\\x20b.c:1           x\\ny\n"
			    "50            unsafe     -     -                    so\n");
	text.size = 0;
	alert_text_of_lines(&text, "deadlock: ranks 0\nIn a\\\\b\\n\\x01.\nEnd.\n");
	assert_string_equal(buffer_text(&text), "deadlock: ranks 0. In a\\b\n\x01. End.");
}

TEST(past_the_limit_the_file_only_grows_and_the_latest_hang_still_stands)
{
	SCOPED_BUFFER encoded = {0};
	struct ledger copy = {0};

	begin();
	for (uint64_t key = 1; key < UINT64_C(3) * LEDGER_ROWS_OF_A_KIND; key++) {
		SCOPED char *before = must_strdup(rendered(&ledger));

		now++;
		add(ALERT_RESUMED, key - 1 ?: 1, NULL);
		add(ALERT_HANG, key, "stacks");
		assert_memory_equal(rendered(&ledger), before, strlen(before));
		assert_int_equal(ledger_standing(&ledger, ALERT_HANG, JOB)->key, key);
	}
	assert_int_equal(ledger.count, 2 * (LEDGER_ROWS_OF_A_KIND + 2));
	assert_non_null(strstr(text.data, "further ones are left out"));

	SCOPED char *shown = must_strdup(text.data);

	ledger_encode(&ledger, ROWS_ALL, &encoded);
	assert_true(ledger_merge(&copy, &encoded, ROWS_ALL, 0) > 0);
	assert_string_equal(rendered(&copy), shown);
	assert_string_equal(buffer_text(&copy.postmortem), "stacks");
	ledger_free(&copy);
}

TEST(a_head_takes_only_shared_rows_and_any_bytes_are_safe)
{
	SCOPED_BUFFER encoded = {0};
	struct ledger head = {0};

	begin();
	ledger_add(&ledger, &(struct alert){ALERT_HANG, 1, .text = "part", .is_local = true}, 5);
	ledger_add(&ledger, &(struct alert){ALERT_BLIND, 1, .text = "all"}, 7);
	ledger_encode(&ledger, ROWS_ALL, &encoded);
	assert_int_equal(ledger_merge(&head, &encoded, ROWS_SHARED, 100), 1);
	assert_int_equal(ledger_merge(&head, &encoded, ROWS_SHARED, 200), 0);
	assert_int_equal(head.rows[0].ts, 107);
	for (size_t i = 0; i < encoded.size * 8; i++) {
		encoded.data[i / 8] = (char)(encoded.data[i / 8] ^ 1 << i % 8);
		ledger_merge(&head, &encoded, ROWS_ALL, 0);
		encoded.data[i / 8] = (char)(encoded.data[i / 8] ^ 1 << i % 8);
	}
	encoded.size--;
	assert_true(ledger_merge(&head, &encoded, ROWS_ALL, 0) < 0);
	ledger_free(&head);
}

TEST(a_death_replaces_the_postmortem_only_of_a_hang_that_has_cleared)
{
	begin();
	add(ALERT_HANG, 1, "first hang");
	add(ALERT_DIED, 1, "killed for it");
	assert_string_equal(buffer_text(&ledger.postmortem), "first hang");
	add(ALERT_HANG, 2, "second hang");
	add(ALERT_RESUMED, 2, NULL);
	add(ALERT_DIED, 2, "crash");
	add(ALERT_DIED, 3, "another");
	assert_string_equal(buffer_text(&ledger.postmortem), "crash");
}

static struct live_thread *thread_of(int rank)
{
	return live.processes[rank].threads;
}

static void waits(int rank, enum target_kind kind, int peer)
{
	struct live_thread *thread = thread_of(rank);

	thread->flags = WAIT_IN_CALL;
	thread->api = kind == TARGET_KERNEL ? API_OPENCL : API_MPI;
	thread->quiet_ns = thread->age_ns = 0;
	thread->target_count = 0;
	free(thread->targets);
	thread->targets = NULL;
	*ARRAY_PUSH(thread->targets, thread->target_count) =
		(struct live_target){.kind = kind, .name = &name_empty, .peer = peer};
}

static void goes_on(int rank)
{
	thread_of(rank)->flags = 0;
	thread_of(rank)->target_count = 0;
}

/* Looks each second. Returns after how many a row was added, or 0. */
static int pass(int seconds, void (*meanwhile)(void))
{
	for (int second = 1; second <= seconds; second++) {
		struct map jobs;

		now += NS_PER_S;
		for (size_t i = 0; i < live.process_count; i++)
			thread_of((int)i)->age_ns = thread_of((int)i)->quiet_ns += NS_PER_S;
		if (meanwhile)
			meanwhile();
		diagnose(&live, &jobs);

		const struct finding found = vigil_look(&vigil, jobs.values[0], &ledger, now);

		diagnosis_free(&jobs);
		if (found.kind != ALERT_KIND_COUNT &&
		    ledger_add(&ledger,
			       &(struct alert){found.kind, found.key, JOB,
					       .lasted_ns = found.lasted_ns,
					       .text = found.knows_culprits ? "known" : ""},
			       now))
			return second;
	}
	return 0;
}

static const struct ledger_row *latest(void)
{
	return &ledger.rows[ledger.count - 1];
}

/* A stall shows at the second look, and must then last five seconds. */
#define SOON 7
#define LATE 62

TEST(a_stall_that_repeats_is_one_cause_until_it_takes_far_longer)
{
	begin();
	waits(0, TARGET_RECV, 1);
	assert_int_equal(pass(100, NULL), SOON);
	assert_int_equal(pass(2, NULL), 0);
	for (int round = 0; round < 5; round++) {
		goes_on(0);
		assert_int_equal(pass(1, NULL), round == 0);
		assert_int_equal(latest()->kind, ALERT_RESUMED);
		waits(0, TARGET_RECV, 1);
		assert_int_equal(pass(12, NULL), 0);
	}
	assert_int_equal(pass(100, NULL), 20 - 12);
	assert_int_equal(pass(1000, NULL), 0);
}

TEST(a_new_daemon_does_not_tell_a_deadlock_again)
{
	begin();
	for (int rank = 0; rank < 2; rank++) {
		waits(rank, TARGET_RECV, !rank);
		thread_of(rank)->site = name_pool_text(&live.names, rank ? "a.c:1" : "a.c:2");
	}
	assert_int_equal(pass(100, NULL), SOON);

	const struct live_process first = live.processes[0];

	live.processes[0] = live.processes[1];
	live.processes[1] = first;
	vigil = (struct vigil){0};
	assert_int_equal(pass(100, NULL), 0);
}

static void one_calls(void)
{
	thread_of(1)->quiet_ns = 0;
}

static void two_call(void)
{
	thread_of(1)->quiet_ns = thread_of(2)->quiet_ns = 0;
}

TEST(only_a_job_that_is_at_work_earns_patience)
{
	begin();
	waits(0, TARGET_RECV, 1);
	assert_int_equal(pass(100, two_call), LATE);
	begin();
	waits(0, TARGET_RECV, 1);
	assert_int_equal(pass(100, one_calls), SOON);
	begin();
	waits(1, TARGET_KERNEL, 0);
	assert_int_equal(pass(100, NULL), SOON);
}

TEST(a_start_earns_patience_unless_a_rank_is_missing)
{
	const int stalls_s = STALL_WITHOUT_TARGET_NS / NS_PER_S;

	for (size_t missing = 0; missing <= 1; missing++) {
		begin();
		if (missing)
			live_process_free(&live.processes[--live.process_count]);
		for (size_t i = 0; i < live.process_count; i++) {
			live.processes[i].flags = 0;
			thread_of((int)i)->flags = WAIT_IN_CALL;
			thread_of((int)i)->call = name_pool_text(&live.names, "MPI_Init");
		}
		assert_int_equal(pass(100, NULL), stalls_s + (missing ? 5 : 60));
	}
}

TEST(a_stall_after_another_line_is_another_cause_once_the_job_has_moved)
{
	begin();
	waits(0, TARGET_RECV, 1);
	assert_int_equal(pass(100, NULL), SOON);
	thread_of(1)->site = name_pool_text(&live.names, "output.c:9");
	assert_int_equal(pass(100, NULL), 0);
	goes_on(0);
	assert_int_equal(pass(1, NULL), 1);
	waits(0, TARGET_RECV, 1);
	assert_int_equal(pass(100, NULL), SOON);
}

TEST(a_node_that_sees_a_part_blames_nobody_out_of_sight)
{
	for (int peer = 1; peer <= 3; peer += 2) {
		begin();
		live_process_free(&live.processes[--live.process_count]);
		for (size_t i = 0; i < live.process_count; i++)
			live.processes[i].local_size = RANKS - 1;
		waits(0, TARGET_RECV, peer);
		assert_int_equal(pass(100, NULL), SOON);
		assert_string_equal(latest()->text, peer == 1 ? "known" : "");
	}
}

static void ends(int rank, int at_ms, struct ending ending)
{
	struct live_process *process = &live.processes[rank];

	process->state = ending.has_status ? STATE_EXITED : STATE_DIED;
	process->ending = ending;
	process->ended_ns = 100 * NS_PER_S - at_ms * NS_PER_MS;
}

#define BY(number) ((struct ending){.signal = (number)})
#define WITH(number) ((struct ending){.has_status = true, .status = (number)})

static void rest_end(int at_ms, struct ending ending)
{
	for (int rank = 0; rank < (int)live.process_count; rank++)
		if (live.processes[rank].state == STATE_RUNNING)
			ends(rank, at_ms + rank, ending);
}

TEST(neither_a_restart_nor_a_kill_is_a_recovery)
{
	begin();
	waits(0, TARGET_RECV, 1);
	assert_int_equal(pass(100, NULL), SOON);
	vigil = (struct vigil){0};
	waits(0, TARGET_RECV, 1);
	assert_int_equal(pass(100, NULL), 0);
	ends(0, 0, BY(SIGTERM));
	assert_int_equal(pass(2, NULL), 0);
	rest_end(1, BY(SIGTERM));
	assert_int_equal(pass(2, NULL), 0);
}

TEST(a_timeout_is_no_recovery_unless_the_job_goes_on)
{
	begin();
	waits(0, TARGET_RECV, 1);
	assert_int_equal(pass(100, NULL), SOON);
	goes_on(0);
	live.processes->flags |= STATUS_PEER_FAILED;
	assert_int_equal(pass(2, NULL), 0);
	live.processes->flags &= ~(unsigned)STATUS_PEER_FAILED;
	assert_int_not_equal(pass(2, NULL), 0);
}

/* The culprits as digits; "-" for a job that was ended as a whole; or empty. */
static const char *blamed(void)
{
	const struct live_process *processes[RANKS];
	const struct company company = {processes, live.process_count, live.process_count == RANKS};

	for (size_t i = 0; i < live.process_count; i++)
		processes[i] = &live.processes[i];

	const struct death death = find_death(&company);

	text.size = 0;
	for (size_t i = 0; i < death.culprit_count; i++)
		buffer_printf(&text, "%d", death.culprits[i]);
	buffer_puts(&text, death.first && !death.culprit_count ? "-" : "");
	free(death.culprits);
	return buffer_text(&text);
}

TEST(the_first_failure_is_the_cause)
{
	const struct {
		struct ending first, rest;
		int later_ms;
		const char *blamed;
	} cases[] = {
		{BY(SIGSEGV), BY(SIGTERM), 1000, "2"},
		{BY(SIGSEGV), BY(SIGKILL), -20, "2"}, /* its core took a while */
		{{.signal = SIGKILL, .was_aborting = true}, BY(SIGKILL), -5, "2"},
		{WITH(1), WITH(1), 30, "2"},
		{WITH(0), BY(SIGKILL), 1, "2"}, /* without MPI_Finalize */
		{BY(SIGKILL), BY(SIGTERM), 50, "2"},
		{BY(SIGKILL), BY(SIGABRT), 50, "2"},
		{BY(SIGTERM), BY(SIGTERM), 1000, "2"},
		{BY(0), BY(0), 1000, "2"},
		{BY(SIGTERM), BY(SIGTERM), 5, "-"},
		{BY(SIGKILL), BY(SIGKILL), 5, "-"},
		{BY(0), BY(0), 5, "-"},
		{BY(SIGINT), WITH(1), 5, "-"},
		{WITH(128 + SIGTERM), WITH(128 + SIGTERM), 5, "-"},
		{{true, 1, .had_lost_parent = true}, WITH(1), 900, "-"},
	};

	for (size_t i = 0; i < COUNT_OF(cases); i++) {
		begin();
		ends(2, 0, cases[i].first);
		rest_end(cases[i].later_ms, cases[i].rest);
		if (strcmp(blamed(), cases[i].blamed) != 0)
			fail_msg("case %zu blames '%s'", i, text.data);
	}
}

/* Rank 2 has not come to the collective that the others are in. */
static void all_but_one_wait_in(enum api api, int64_t waited_ns)
{
	begin();
	for (int rank = 0; rank < RANKS; rank++) {
		struct live_process *process = &live.processes[rank];

		process->flags = 0;
		*ARRAY_PUSH(process->comms, process->comm_count) =
			(struct live_comm){api, 1, RANKS, .entered = rank == 2 ? 6 : 7};
		if (rank != 2)
			waits(rank, TARGET_COLLECTIVE, -1);
		process->threads->api = api;
		process->threads->quiet_ns = waited_ns;
	}
}

TEST(a_rank_that_has_waited_in_vain_is_no_cause)
{
	const struct {
		enum api api;
		int waited_s;
		unsigned flags;
		struct ending ending;
		const char *blamed;
	} cases[] = {
		{API_GLOO, 600, STATUS_PEER_FAILED, WITH(1), "2"},
		{API_GLOO, 0, STATUS_IN_BACKGROUND, BY(SIGABRT), "-"}, /* it was sent too much */
		{API_GLOO, 0, 0, BY(SIGABRT), "0"},
		{API_NCCL, 600, 0, BY(SIGABRT), "2"}, /* by the watchdog */
		{API_NCCL, 0, 0, BY(SIGABRT), "0"},
		{API_NCCL, 600, 0, BY(SIGSEGV), "0"},
	};

	for (size_t i = 0; i < COUNT_OF(cases); i++) {
		all_but_one_wait_in(cases[i].api, cases[i].waited_s * NS_PER_S);
		live.processes->flags = cases[i].flags;
		ends(0, 0, cases[i].ending);
		rest_end(1000, BY(SIGTERM));
		if (strcmp(blamed(), cases[i].blamed) != 0)
			fail_msg("case %zu blames '%s'", i, text.data);
	}
}

TEST(nor_is_one_that_waited_beside_it_however_it_ends)
{
	all_but_one_wait_in(API_NCCL, 600 * NS_PER_S);
	ends(0, 0, BY(SIGABRT));
	ends(1, 500, WITH(1));
	rest_end(1000, BY(SIGTERM));
	assert_string_equal(blamed(), "2");
}

TEST(a_waiting_rank_that_its_launcher_kills_at_once_is_no_cause)
{
	const struct ending failures[] = {
		BY(SIGSEGV), BY(SIGABRT), WITH(3), {.signal = SIGKILL, .was_aborting = true}};

	for (size_t i = 0; i < COUNT_OF(failures); i++) {
		begin();
		while (live.process_count > 2)
			live_process_free(&live.processes[--live.process_count]);
		waits(0, TARGET_RECV, 1);
		ends(0, 0, BY(SIGKILL));
		ends(1, 2, failures[i]);
		assert_string_equal(blamed(), "1");
	}
	waits(1, TARGET_RECV, 0); /* it aborts as it loses its partner */
	ends(1, 2, BY(SIGABRT));
	assert_string_equal(blamed(), "0");
}

TEST(some_ends_are_no_failure_and_some_are_shared)
{
	begin();
	for (int rank = 0; rank < RANKS; rank++)
		live.processes[rank].flags |= STATUS_MPI_FINISHED;
	live.processes[3].is_helper = true;
	ends(3, 0, BY(SIGTERM));
	rest_end(10, WITH(0));
	assert_string_equal(blamed(), "");

	begin(); /* a node's ranks are killed */
	ends(2, 0, BY(SIGKILL));
	ends(3, 1, BY(SIGKILL));
	assert_string_equal(blamed(), "23");

	begin(); /* the cause is on another node */
	live_process_free(&live.processes[--live.process_count]);
	rest_end(0, BY(SIGTERM));
	assert_string_equal(blamed(), "");

	begin(); /* the launcher kills the caller of MPI_Abort too */
	thread_of(3)->call = name_pool_text(&live.names, "MPI_Abort");
	thread_of(3)->flags = WAIT_IN_CALL;
	rest_end(0, BY(SIGKILL));
	assert_string_equal(blamed(), "3");
}

TEST(anothers_postmortem_brings_no_control_character)
{
	struct ledger theirs = {0}, ours = {0};
	SCOPED_BUFFER encoded = {0};

	ledger_add(&theirs,
		   &(struct alert){ALERT_DIED, .key = 1, .text = "",
				   .postmortem = "a\\x09\n\033[2J\xff\n"},
		   0);
	ledger_encode(&theirs, ROWS_ALL, &encoded);
	assert_int_equal(ledger_merge(&ours, &encoded, ROWS_ALL, 0), 1);
	assert_string_equal(buffer_text(&ours.postmortem), "a\\x09\n\\x1b[2J\\xff\n");
	ledger_free(&theirs);
	ledger_free(&ours);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(anothers_postmortem_brings_no_control_character),
		cmocka_unit_test(one_cause_gives_one_row_and_text_stays_text),
		cmocka_unit_test(
			past_the_limit_the_file_only_grows_and_the_latest_hang_still_stands),
		cmocka_unit_test(a_head_takes_only_shared_rows_and_any_bytes_are_safe),
		cmocka_unit_test(a_death_replaces_the_postmortem_only_of_a_hang_that_has_cleared),
		cmocka_unit_test(a_stall_that_repeats_is_one_cause_until_it_takes_far_longer),
		cmocka_unit_test(a_new_daemon_does_not_tell_a_deadlock_again),
		cmocka_unit_test(only_a_job_that_is_at_work_earns_patience),
		cmocka_unit_test(a_start_earns_patience_unless_a_rank_is_missing),
		cmocka_unit_test(
			a_stall_after_another_line_is_another_cause_once_the_job_has_moved),
		cmocka_unit_test(a_node_that_sees_a_part_blames_nobody_out_of_sight),
		cmocka_unit_test(neither_a_restart_nor_a_kill_is_a_recovery),
		cmocka_unit_test(a_timeout_is_no_recovery_unless_the_job_goes_on),
		cmocka_unit_test(the_first_failure_is_the_cause),
		cmocka_unit_test(a_rank_that_has_waited_in_vain_is_no_cause),
		cmocka_unit_test(nor_is_one_that_waited_beside_it_however_it_ends),
		cmocka_unit_test(a_waiting_rank_that_its_launcher_kills_at_once_is_no_cause),
		cmocka_unit_test(some_ends_are_no_failure_and_some_are_shared),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
