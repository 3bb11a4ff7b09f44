/*
 * `hang`, `waits` and `waits.dot` on made-up snapshots.
 * With the arguments SHAPE RANKS it prints that job's waits.dot instead, for a look at the picture.
 */
#include <ctype.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

#include <cmocka.h>

#include "lib/abi/clock.h"
#include "lib/base/memory.h"
#include "lib/waits/diagnose.h"
#include "lib/waits/live_codec.h"
#include "lib/waits/render.h"
#include "lib/waits/render/hang.h"
#include "tests/unit/plain_hang.h"

#define LONG_NS (2 * NS_PER_S)
#define LARGE_JOB 8192

typedef void render_fn(const struct live_state *state, struct buffer *out);

static struct live_state state;
static struct buffer output;

static const struct name *named(const char *text)
{
	return name_pool_text(&state.names, text);
}

static struct live_comm *add_comm(int rank, enum api api, uint64_t id, const char *members,
				  uint32_t size)
{
	struct live_process *process = &state.processes[rank];
	struct live_comm *comm = ARRAY_PUSH(process->comms, process->comm_count);

	*comm = (struct live_comm){.api = api, .id = id, .size = size, .members = named(members)};
	for (size_t i = 0; i < COMM_RECENT; i++)
		comm->recent[i] = &name_empty;
	return comm;
}

/* Adds a job. Below, `rank` is an index into the processes, which for the first job is the same. */
static void add_job(int size)
{
	const size_t first = state.process_count;
	char members[32];

	snprintf(members, sizeof(members), "0-%d", size - 1);
	for (int rank = 0; rank < size; rank++) {
		*ARRAY_PUSH(state.processes, state.process_count) = (struct live_process){
			.info = {.job = first,
				 .rank = rank,
				 .pid = 100 + (int)first + rank,
				 .host = named("node"),
				 .command = named("app")},
			.world_size = size,
			.flags = STATUS_MPI_STARTED,
		};
		add_comm((int)first + rank, API_MPI, 0, members, (uint32_t)size);
	}
}

static void new_job(int size)
{
	live_free(&state);
	add_job(size);
}

static struct live_thread *in_call(int rank, enum api api, const char *call)
{
	struct live_process *process = &state.processes[rank];
	struct live_thread *thread = ARRAY_PUSH(process->threads, process->thread_count);

	*thread = (struct live_thread){.tid = process->info.pid,
				       .flags = WAIT_IN_CALL,
				       .api = api,
				       .call = named(call),
				       .range = &name_empty,
				       .age_ns = LONG_NS,
				       .quiet_ns = LONG_NS};
	return thread;
}

static struct live_target *add_target(struct live_thread *thread, enum target_kind kind, int peer)
{
	struct live_target *target = ARRAY_PUSH(thread->targets, thread->target_count);

	*target = (struct live_target){.kind = kind, .name = &name_empty, .peer = peer};
	return target;
}

static struct live_thread *receives(int rank, int peer)
{
	struct live_thread *thread = in_call(rank, API_MPI, "MPI_Recv");

	add_target(thread, TARGET_RECV, peer);
	return thread;
}

static struct live_target *sends(int rank, int peer)
{
	return add_target(in_call(rank, API_MPI, "MPI_Ssend"), TARGET_SEND, peer);
}

static void exchanges(int rank, int to, int from)
{
	struct live_thread *thread = in_call(rank, API_MPI, "MPI_Sendrecv");

	add_target(thread, TARGET_SEND, to);
	add_target(thread, TARGET_RECV, from);
}

/* It enters the next collective of its latest communicator. */
static void enters(int rank, const char *call)
{
	const struct live_process *process = &state.processes[rank];
	struct live_comm *comm = &process->comms[process->comm_count - 1];
	struct live_target *target =
		add_target(in_call(rank, comm->api, call), TARGET_COLLECTIVE, 0);

	target->comm = comm->id;
	target->seq = ++comm->entered;
	target->name = comm->recent[target->seq % COMM_RECENT] = named(call);
}

static void awaits_kernel(int rank, const char *kernel)
{
	add_target(in_call(rank, API_OPENCL, "clFinish"), TARGET_KERNEL, 0)->name = named(kernel);
}

static const char *rendered(render_fn *render)
{
	output.size = 0;
	render(&state, &output);
	return buffer_text(&output);
}

static const char *verdict(void)
{
	rendered(render_hang);
	output.data[strcspn(output.data, "\n")] = '\0';
	return output.data;
}

#define assert_verdict(expected) assert_string_equal(verdict(), expected)

static size_t occurrences(const char *text, const char *part)
{
	size_t count = 0;

	for (; (text = strstr(text, part)); text++)
		count++;
	return count;
}

static void assert_says(render_fn *render, const char *part)
{
	if (!strstr(rendered(render), part))
		fail_msg("no \"%s\" in:\n%s", part, output.data);
}

static void shape_ring(int size)
{
	for (int rank = 0; rank < size; rank++)
		receives(rank, (rank + 1) % size);
}

static void shape_collective(int size)
{
	for (int rank = 0; rank < size; rank++)
		if (rank != 2)
			enters(rank, "MPI_Allreduce");
	awaits_kernel(2, "relax");
}

/* A halo exchange around a dead rank. */
static void shape_halo(int size)
{
	for (int rank = 0; rank < size; rank++)
		if (rank != 2)
			receives(rank, rank < 2 ? rank + 1 : rank - 1);
	state.processes[2].state = STATE_DIED;
}

/* Each send has long been done, though it seems to match the next rank's receive. */
static void shape_shift(int size)
{
	for (int rank = 0; rank < size; rank++)
		if (rank != 2)
			exchanges(rank, (rank + 1) % size, (rank + size - 1) % size);
}

static void shape_pair(int size)
{
	receives(1, 2);
	receives(2, 1);
	for (int rank = 0; rank < size; rank++)
		if (rank != 1 && rank != 2)
			enters(rank, "MPI_Barrier");
}

static void shape_halves(int size)
{
	for (int rank = 0; rank < size; rank++)
		enters(rank, rank < size / 2 ? "MPI_Barrier" : "MPI_Allreduce");
}

static void shape_wildcards(int size)
{
	for (int rank = 0; rank < size; rank++)
		receives(rank, PEER_ANY);
}

static void shape_healthy(int size)
{
	for (int rank = 0; rank < size; rank += 2) {
		struct live_thread *thread = receives(rank, rank + 1);

		thread->age_ns = thread->quiet_ns = NS_PER_MS;
	}
}

static const struct shape {
	const char *name;
	void (*make)(int size);
	const char *verdict; /* of a LARGE_JOB */
} shapes[] = {
	{"ring", shape_ring, "deadlock: ranks 0-8191"},
	{"collective", shape_collective, "blocked by: ranks 2"},
	{"halo", shape_halo, "blocked by: ranks 2"},
	{"shift", shape_shift, "blocked by: ranks 2"},
	{"pair", shape_pair, "deadlock: ranks 1,2"},
	{"halves", shape_halves, "deadlock: ranks 0-8191"},
	{"wildcards", shape_wildcards, "deadlock: ranks 0-8191"},
	{"healthy", shape_healthy, "none"},
};

#define TEST(name) static void name(void **unused __attribute__((unused)))

TEST(an_empty_session_has_no_hang)
{
	live_free(&state);
	assert_string_equal(rendered(render_hang),
			    "none\nNo process is traced in this session now.\n");
	assert_int_equal(occurrences(rendered(render_waits), "\n"), 1);
}

TEST(a_cycle_is_told_apart_from_those_behind_it)
{
	new_job(4);
	shape_pair(4);
	assert_string_equal(rendered(render_hang),
			    "deadlock: ranks 1,2\n"
			    "Rank 1 (pid 101 on node) has waited 2.00 s in MPI_Recv for a message "
			    "from rank 2 with tag 0.\n"
			    "Rank 2 (pid 102 on node) has waited 2.00 s in MPI_Recv for a message "
			    "from rank 1 with tag 0.\n"
			    "Likely a wrong order: each receives before it sends.\n"
			    "Ranks 0,3 have waited up to 2.00 s in MPI_Barrier for ranks 1-2 to "
			    "enter collective 1 of MPI_COMM_WORLD.\n");
}

static struct unreceived_send stray;

static void render_with_stray(const struct live_state *live, struct buffer *out)
{
	struct map jobs;

	diagnose(live, &jobs);
	render_verdicts(&jobs, &(struct clues){.unreceived = {&stray, 1}}, out);
	buffer_printf(out, "SITE %s", telling_site(jobs.values[0], &(struct culprit_frames){0}));
	diagnosis_free(&jobs);
}

TEST(a_message_that_nobody_took_shows_the_likely_mistake)
{
	new_job(3);
	receives(1, 0)->site = named("a.c:2");
	enters(0, "MPI_Barrier");
	enters(2, "MPI_Barrier");
	state.processes[0].threads->site = named("a.c:3");
	add_comm(0, API_MPI, 5, "0-2", 3)->name = named("halo");

	stray = (struct unreceived_send){.sender = 0, .receiver = 1, .tag = 7, .site = "a.c:1"};
	assert_says(render_with_stray,
		    "Likely a wrong tag: rank 1 expects a message from rank 0 with tag 0 (a.c:2). "
		    "Rank 0 sent it a message with tag 7 (a.c:1), which nobody has received.\n");
	assert_says(render_with_stray, "SITE a.c:2");
	stray = (struct unreceived_send){.sender = 0, .receiver = 1, .comm = 5};
	assert_says(render_with_stray,
		    "wrong communicator: rank 1 expects a message from rank 0 on "
		    "MPI_COMM_WORLD (a.c:2). Rank 0 sent it a message on communicator halo,");
	stray = (struct unreceived_send){.sender = 0, .receiver = 2};
	assert_says(
		render_with_stray,
		"wrong peer: rank 1 expects a message from rank 0 (a.c:2). Rank 0 sent rank 2 a");
	stray = (struct unreceived_send){.sender = 2, .receiver = 1};
	assert_says(render_with_stray, "Rank 2 sent it a message, which");
	stray = (struct unreceived_send){.sender = 2, .receiver = 1, .tag = 7};
	assert_null(strstr(rendered(render_with_stray), "nobody has received"));
	stray = (struct unreceived_send){.job = 1, .sender = 0, .receiver = 1, .tag = 7};
	assert_null(strstr(rendered(render_with_stray), "nobody has received"));
}

TEST(no_mistake_is_guessed_behind_a_slow_rank)
{
	new_job(2);
	receives(1, 0);
	stray = (struct unreceived_send){.sender = 0, .receiver = 1, .tag = 7};
	assert_null(strstr(rendered(render_with_stray), "Likely"));
}

TEST(calls_in_flight_show_a_wrong_order_or_root)
{
	new_job(2);
	sends(0, 1);
	sends(1, 0);
	assert_says(render_hang, "Likely a wrong order: each sends before it receives.");

	new_job(2);
	sends(0, 1)->tag = 3;
	receives(1, 0);
	assert_says(render_hang,
		    "wrong tag, or order: rank 1 expects a message from rank 0 with tag 0. "
		    "Rank 0 is sending it a message with tag 3,");

	new_job(3);
	for (int rank = 0; rank < 3; rank++) {
		enters(rank, "MPI_Reduce");
		state.processes[rank].threads->targets->tag = 1 + (rank == 2);
	}
	assert_verdict("blocked by: ranks 2");
	assert_says(render_hang,
		    "wrong root: in MPI_Reduce, ranks 0-1 name root 0; rank 2 names root 1.");

	for (int rank = 1; rank < 3; rank++) { /* only the root still waits in it */
		free(state.processes[rank].threads->targets);
		state.processes[rank].thread_count = 0;
		state.processes[rank].comms->latest_root = root_stamp(rank == 2, 1);
		enters(rank, "MPI_Barrier");
	}
	assert_verdict("blocked by: ranks 2");
	assert_says(render_hang, "ranks 0-1 name root 0; rank 2 names root 1.");
}

TEST(a_communicator_goes_by_its_name_or_its_site)
{
	new_job(2);

	struct live_comm *comm = add_comm(0, API_MPI, 123456789012345, "0-1", 2);

	enters(0, "MPI_Barrier");
	assert_says(render_hang, "collective 1 of the communicator of ranks 0-1.");
	comm->site = named("grid.c:9");
	assert_says(render_hang, "collective 1 of the communicator made at grid.c:9.");
	comm->name = named("(window)");
	assert_says(render_hang, "collective 1 of the window made at grid.c:9.");
	comm->name = named("rows\n");
	assert_says(render_hang, "collective 1 of communicator rows\\n.");
}

TEST(a_young_cycle_is_not_a_hang)
{
	new_job(2);
	receives(0, 1)->quiet_ns = receives(1, 0)->quiet_ns = NS_PER_S;
	assert_verdict("none");
	assert_int_equal(occurrences(rendered(render_waits), "MPI_Recv"), 2);
}

TEST(a_rank_that_stalls_a_moment_later_is_not_blamed)
{
	new_job(3);
	receives(0, 1);
	receives(1, 2)->quiet_ns = 1100 * NS_PER_MS;
	assert_verdict("blocked by: ranks 2");
	receives(2, 1)->quiet_ns = 1100 * NS_PER_MS;
	assert_verdict("deadlock: ranks 1,2");
}

TEST(a_message_under_way_is_no_deadlock)
{
	new_job(2);
	receives(0, 1);

	struct live_target *send = sends(1, 0);

	assert_verdict("blocked by: ranks 0,1");
	assert_says(render_hang, "which is under way");
	send->tag = 9;
	assert_verdict("deadlock: ranks 0,1");
}

TEST(half_of_a_sendrecv_may_be_done)
{
	new_job(3);
	receives(0, 1);
	exchanges(1, 2, 0);
	assert_verdict("blocked by: ranks 2");
	receives(2, 0);
	assert_verdict("deadlock: ranks 0,1,2");

	new_job(2);
	exchanges(0, 1, 1);
	exchanges(1, 0, 0);
	assert_verdict("blocked by: ranks 0,1");
}

TEST(a_delayed_message_is_no_deadlock)
{
	new_job(2);
	shape_ring(2);

	struct live_thread *courier = in_call(1, API_MPI, "delayed_send");

	courier->age_ns = courier->quiet_ns = 0;
	add_target(courier, TARGET_SEND, 0);
	assert_verdict("blocked by: ranks 1");
	assert_says(render_hang, "a `delay` rule holds back");
}

TEST(a_wildcard_deadlocks_only_if_nobody_can_send)
{
	new_job(3);
	receives(0, PEER_ANY);
	receives(1, 0);
	assert_verdict("blocked by: ranks 2");
	assert_says(render_waits, " any\n");
	receives(2, 1);
	assert_verdict("deadlock: ranks 0,1,2");
}

TEST(waitany_needs_one_and_waitall_needs_all)
{
	new_job(3);
	receives(1, 0);

	struct live_thread *thread = receives(0, 1);

	add_target(thread, TARGET_RECV, 2);
	assert_verdict("deadlock: ranks 0,1");
	assert_says(render_waits, " 1,2\n");
	thread->flags |= WAIT_FOR_ANY;
	assert_verdict("blocked by: ranks 2");
}

TEST(a_free_or_polling_thread_could_end_a_cycle)
{
	new_job(2);
	shape_ring(2);
	in_call(0, API_MPI, "MPI_Send")->flags = 0;
	assert_verdict("blocked by: ranks 0,1");
	assert_says(render_hang, "may yet end");

	new_job(2);
	receives(0, 1);
	receives(1, 0)->flags |= WAIT_POLLING;
	assert_verdict("blocked by: ranks 0,1");
}

TEST(a_listening_thread_of_a_working_rank_is_no_hang)
{
	new_job(2);
	receives(0, PEER_ANY);
	in_call(0, API_MPI, "MPI_Send")->quiet_ns = 0;
	assert_verdict("none");
}

TEST(a_collective_waits_only_for_its_own_members)
{
	new_job(4);
	add_comm(1, API_MPI, 5, "1,3", 2);
	add_comm(3, API_MPI, 5, "1,3", 2);
	enters(1, "MPI_Bcast");
	assert_verdict("blocked by: ranks 3");
	assert_says(render_hang, "collective 1 of the communicator of ranks ");
	enters(3, "MPI_Bcast");
	assert_verdict("blocked by: ranks 1,3");
	assert_says(render_hang, "every member has entered");
}

TEST(nccl_members_are_found_by_their_records)
{
	new_job(3);
	for (int rank = 0; rank < 3; rank++)
		add_comm(rank, API_NCCL, 9, "", 3);
	for (int rank = 0; rank < 2; rank++) {
		enters(rank, "AllReduce");
		awaits_kernel(rank, "ncclKernel");
	}
	assert_verdict("blocked by: ranks 2");
	assert_says(render_hang, "collective 1 of the NCCL communicator of ");
}

static void holds_nccl(int rank, uint64_t id, uint32_t own_rank, uint32_t size)
{
	add_comm(rank, API_NCCL, id, "", size)->place = own_rank + 1;
}

static struct live_target *nccl_message(int rank, enum target_kind kind, uint64_t id, int member)
{
	struct live_target *target = add_target(in_call(rank, API_NCCL, "ncclGroupEnd"), kind, -1);

	target->comm = id;
	target->seq = (uint64_t)member + 1;
	return target;
}

/* As another node's daemon would see it. */
static void send_state(void)
{
	struct buffer bytes = {0};

	live_encode(&state, &bytes);
	live_free(&state);
	assert_int_equal(live_merge(&state, bytes.data, bytes.size), 0);
	buffer_free(&bytes);
}

TEST(an_nccl_peer_is_whoever_holds_that_place)
{
	new_job(4);
	holds_nccl(3, 9, 0, 2);
	holds_nccl(1, 9, 1, 2);
	state.processes[1].comms[1].name = named("pipeline");
	nccl_message(1, TARGET_RECV, 9, 0);
	send_state();
	assert_verdict("blocked by: ranks 3");
	assert_says(render_hang, "from rank 3 on NCCL communicator pipeline.");
	assert_says(render_waits, " 3\n");
	assert_says(render_waits_dot, "r1 -> r3");
	nccl_message(3, TARGET_SEND, 9, 1);
	assert_says(render_hang, "which is under way");
}

TEST(the_holders_win_over_an_nccl_agents_guess)
{
	new_job(3);
	add_comm(0, API_NCCL, 9, "0-2", 3)->place = 1;
	nccl_message(0, TARGET_RECV, 9, 1)->peer = 1;
	assert_verdict("blocked by: ranks 1");
	holds_nccl(1, 9, 2, 3);
	assert_verdict("blocked by: ranks 2");
	holds_nccl(2, 9, 1, 3);
	assert_verdict("blocked by: ranks 2");
}

TEST(a_rank_that_never_joins_an_nccl_communicator_is_named)
{
	new_job(4);
	for (int rank = 0; rank < 4; rank++) {
		if (rank == 2)
			continue;
		holds_nccl(rank, 9, 3 - (uint32_t)rank, 4);
		enters(rank, "ncclCommInitRank");
	}
	assert_verdict("blocked by: ranks 2");
}

TEST(a_replayed_collective_is_known_by_being_in_flight)
{
	new_job(3);
	for (int rank = 0; rank < 3; rank++)
		holds_nccl(rank, 9, (uint32_t)rank, 3);
	for (int rank = 0; rank < 2; rank++)
		nccl_message(rank, TARGET_COLLECTIVE, 9, -1)->name = named("ncclAllReduce");
	assert_verdict("blocked by: ranks 2");
	nccl_message(2, TARGET_KERNEL, 0, -1)->name = named("spin");
	awaits_kernel(2, "");
	assert_verdict("blocked by: ranks 2");
	assert_says(render_hang, "for kernel spin, behind which it is queued");
}

TEST(each_way_to_drop_out_is_named)
{
	new_job(2);
	receives(0, 1);
	state.processes[1].state = STATE_EXITED;
	assert_says(render_hang, "has exited.");
	state.processes[1].state = STATE_DETACHED;
	assert_says(render_hang, "has been detached");
	state.processes[1].state = STATE_RUNNING;
	state.processes[1].flags |= STATUS_FAILED_SILENT;
	assert_says(render_hang, "`fail` rule (silent)");
	live_process_free(&state.processes[--state.process_count]);
	assert_says(render_hang, "Rank 1 has no agent");
}

TEST(a_stopped_rank_is_to_blame_for_its_cycle)
{
	new_job(2);
	shape_ring(2);
	state.processes[1].is_suspended = true;
	assert_verdict("blocked by: ranks 1");
}

/* No culprit is named, and yet the job does not read as healthy. */
static void assert_cannot_tell(const char *stalled, const char *why)
{
	assert_verdict("none");
	assert_says(render_hang, stalled);
	assert_says(render_hang, "Who holds them up cannot be told.");
	assert_says(render_hang, why);
	assert_null(strstr(rendered(render_waits_dot), "culprit"));
}

static struct live_thread *found_in(int rank, enum api api, const char *call)
{
	struct live_thread *thread = in_call(rank, api, call);

	state.processes[rank].flags |= STATUS_ATTACHED;
	thread->flags |= WAIT_FOUND;
	return thread;
}

static struct live_thread *long_in(int rank, const char *call)
{
	struct live_thread *thread = in_call(rank, API_MPI, call);

	thread->age_ns = thread->quiet_ns = 11 * NS_PER_S;
	return thread;
}

TEST(a_call_that_an_attach_found_is_not_blamed)
{
	new_job(3);
	found_in(0, API_MPI, "MPI_Recv");
	found_in(1, API_MPI, "MPI_Recv");
	assert_verdict("blocked by: ranks 2");
	assert_says(render_hang, "its peer is not known");
	assert_says(render_hang, "To blame rank 2 is an inference");
	receives(2, 0);
	assert_cannot_tell("none\nstalled: ranks 0,1,2\n", "Every rank is waiting");
	state.processes[1].is_suspended = true;
	assert_verdict("blocked by: ranks 1");

	new_job(2);
	found_in(0, API_MPI, "MPI_Recv");
	found_in(1, API_MPI, "MPI_Recv");
	assert_verdict("blocked by: ranks 0,1");

	new_job(3);
	found_in(0, API_MPI, "MPI_Recv");
	state.processes[1].state = state.processes[2].state = STATE_DETACHED;
	assert_cannot_tell("stalled: ranks 0\n", "Only 1 of its 3 ranks");
}

TEST(an_attach_blames_neither_a_listener_nor_a_finished_rank)
{
	new_job(3);
	found_in(0, API_MPI, "MPI_Recv");
	found_in(1, API_MPI, "MPI_Finalize");
	assert_verdict("blocked by: ranks 2");

	new_job(3);
	for (int rank = 0; rank < 3; rank++)
		found_in(rank, API_MPI, "MPI_Recv")->tid++;
	assert_cannot_tell("stalled: ranks 0,1,2\n", "its peer is not known");
	found_in(0, API_MPI, "MPI_Barrier");
	found_in(1, API_MPI, "MPI_Barrier");
	assert_verdict("blocked by: ranks 2");
}

TEST(a_wait_for_the_device_may_be_one_for_unseen_nccl)
{
	new_job(3);
	found_in(0, API_CUDA, "cudaStreamSynchronize");
	found_in(2, API_CUDA, "cudaStreamSynchronize");
	assert_verdict("blocked by: ranks 0,2");
	for (int rank = 0; rank < 3; rank++)
		state.processes[rank].flags |= STATUS_DEVICE_COMMS_UNSEEN;
	assert_verdict("blocked by: ranks 1");
	assert_says(render_hang, "To blame rank 1 is an inference");
	found_in(1, API_NCCL, "ncclCommSplit");
	assert_cannot_tell("stalled: ranks 0,1,2\n", "perhaps for NCCL");
}

TEST(a_rank_that_never_starts_or_finishes_mpi_is_named)
{
	new_job(3);
	for (int rank = 0; rank < 3; rank++)
		state.processes[rank].flags = 0;
	long_in(0, "MPI_Init");
	long_in(1, "MPI_Init_thread");
	assert_verdict("blocked by: ranks 2");
	assert_says(render_hang, "in MPI_Init for rank 2 to enter MPI_Init.");
	live_process_free(&state.processes[--state.process_count]);
	assert_verdict("blocked by: ranks 2");

	new_job(3);
	long_in(0, "MPI_Finalize");
	long_in(1, "MPI_Finalize");
	assert_says(render_hang, "for rank 2 to finish.");
	long_in(2, "MPI_Finalize");
	state.processes[2].state = STATE_DIED;
	assert_verdict("blocked by: ranks 2");
	live_process_free(&state.processes[--state.process_count]);
	assert_verdict("blocked by: ranks 2");
}

TEST(the_dead_of_an_earlier_run_are_not_blamed)
{
	for (uint32_t attempt = 0; attempt < 2; attempt++) {
		new_job(2);
		add_job(2);
		for (int rank = 0; rank < 2; rank++) {
			struct live_process *later = &state.processes[2 + rank];

			state.processes[rank].state = rank ? STATE_EXITED : STATE_DIED;
			later->info.job = later->flags = later->comm_count = 0;
			later->attempt = attempt;
		}
		long_in(2, "MPI_Init");
		assert_verdict("blocked by: ranks 1");
	}
	assert_says(render_hang, "pid 103");
}

TEST(a_call_that_names_no_peer_waits_for_those_that_do_not_wait)
{
	new_job(4);
	long_in(0, "MPI_Win_fence");
	in_call(1, API_MPI, "MPI_Win_fence");
	receives(3, 1);
	assert_verdict("blocked by: ranks 2");
	long_in(2, "MPI_File_write_at");
	assert_verdict("blocked by: ranks 2");

	new_job(3);
	long_in(0, "MPI_Wait");
	receives(1, 0);
	receives(2, 0);
	assert_verdict("blocked by: ranks 0");
}

TEST(a_wait_that_leaves_what_is_known_has_no_culprit)
{
	new_job(2);
	receives(0, -1);
	receives(1, 0);
	assert_cannot_tell("stalled: ranks 0,1\n", "a process outside the job");

	new_job(2);
	receives(0, 1)->flags |= WAIT_TRUNCATED;
	assert_verdict("blocked by: ranks 1");
	sends(1, 0);
	state.processes[1].threads[0].flags |= WAIT_TRUNCATED;
	assert_cannot_tell("stalled: ranks 0,1\n", "under way");
}

TEST(a_missing_member_is_named_only_if_it_is_the_one_candidate)
{
	new_job(4);
	holds_nccl(2, 9, 0, 2);
	enters(2, "ncclCommInitRank");
	assert_cannot_tell("stalled: ranks 2\n", "No call is stalled in ranks 0-1,3.");
	receives(0, 2);
	receives(1, 2);
	assert_verdict("blocked by: ranks 3");
	assert_says(render_hang, "To blame rank 3 is an inference");
}

TEST(a_nonblocking_collective_waits_for_a_member_that_does_not_drive_it)
{
	new_job(3);
	for (int rank = 0; rank < 3; rank++) {
		enters(rank, "MPI_Iallreduce");
		state.processes[rank].threads[0].call = named("MPI_Wait");
	}
	state.processes[2].threads[0].flags = 0;
	assert_verdict("blocked by: ranks 2");
}

TEST(a_wildcard_does_not_blame_those_that_have_finished)
{
	new_job(3);
	receives(0, PEER_ANY);
	long_in(1, "MPI_Finalize");
	assert_verdict("blocked by: ranks 2");
	long_in(2, "MPI_Finalize");
	assert_verdict("blocked by: ranks 1,2");
}

/* Each rank gets a listener, and then a thread that is between calls. */
static void add_listeners(int size, bool on_main_thread)
{
	new_job(size);
	for (int rank = 0; rank < size; rank++) {
		receives(rank, PEER_ANY)->tid += !on_main_thread;

		struct live_thread *worker = in_call(rank, API_MPI, "MPI_Send");

		worker->flags = 0;
		worker->tid += on_main_thread;
	}
}

TEST(listeners_neither_stall_nor_hide_the_culprit)
{
	add_listeners(3, false);
	assert_string_equal(rendered(render_hang), "none\n");
	for (int i = 0; i < 6; i++)
		state.processes[i / 2].threads[i % 2].quiet_ns = 11 * NS_PER_S;
	assert_verdict("none");
	assert_says(render_hang, "taken for a listener");

	for (int on_main_thread = 0; on_main_thread < 2; on_main_thread++) {
		add_listeners(3, on_main_thread);
		for (int rank = 0; rank < 2; rank++) {
			state.processes[rank].thread_count--;
			enters(rank, "MPI_Barrier");
		}
		assert_verdict("blocked by: ranks 2");
		assert_says(render_hang, "outside any traced call, after MPI_Send.");
	}

	add_listeners(3, false);
	for (int rank = 0; rank < 3; rank++) {
		state.processes[rank].thread_count--;
		receives(rank, !rank);
	}
	assert_verdict("deadlock: ranks 0,1");
}

TEST(two_jobs_make_no_cycle_together)
{
	new_job(2);
	add_job(2);
	receives(0, 1);
	receives(3, 0);
	assert_says(render_hang, "blocked by: ranks 1\nThis is the job whose rank 0 is pid 100");
	assert_says(render_hang, "blocked by: ranks 0\nThis is the job whose rank 0 is pid 102");
	assert_null(strstr(rendered(render_hang), "deadlock"));
	assert_int_equal(occurrences(rendered(render_waits_dot), "subgraph"), 2);
}

TEST(names_stay_text)
{
	new_job(1);
	awaits_kernel(0, "a\"b\nc");
	assert_says(render_hang, "kernel a\"b\\nc.");
	assert_says(render_waits, "kernel:a\"b\\nc\n");
	assert_says(render_waits_dot, "a\\\"b");
}

TEST(a_garbled_member_list_never_gives_a_deadlock)
{
	static const char *const lists[] = {"0-1,x", "1,-4", "0-16777215",
					    "1,9999999999999999999999"};

	for (size_t i = 0; i < COUNT_OF(lists); i++) {
		new_job(2);
		add_comm(0, API_MPI, 5, lists[i], 2);
		add_comm(1, API_MPI, 5, lists[i], 2);
		enters(0, "MPI_Barrier");
		receives(1, 0);
		assert_memory_equal(verdict(), "blocked by", 10);
	}
}

static int pick(int count)
{
	static unsigned seed = 1;

	return rand_r(&seed) % count;
}

static void add_random_thread(int rank, int size)
{
	static const char *const calls[] = {"MPI_Recv",	    "MPI_Sendrecv", "MPI_Finalize",
					    "delayed_send", "MPI_Init",	    ""};
	struct live_thread *thread = in_call(rank, API_MPI + pick(4), calls[pick(COUNT_OF(calls))]);

	thread->flags = (unsigned)pick(32);
	thread->tid += pick(2);
	thread->quiet_ns = pick(12) * NS_PER_S;
	for (int count = pick(4); count; count--) {
		struct live_target *target = add_target(thread, pick(4), pick(size + 4) - 3);

		target->name = named(calls[pick(COUNT_OF(calls))]);
		target->comm = (uint64_t)pick(3);
		target->seq = (uint64_t)pick(3);
	}
}

/* A process can write anything in its page, so the parts of a snapshot need not agree. */
TEST(a_senseless_snapshot_still_gets_an_answer)
{
	for (int round = 0; round < 2000; round++) {
		const int size = 1 + pick(12);

		new_job(size);
		for (int rank = 0; rank < size; rank++) {
			struct live_process *process = &state.processes[rank];

			process->info.rank = pick(8) ? rank : pick(size + 1) - 1;
			process->state = pick(4) ? STATE_RUNNING : pick(PROCESS_STATE_COUNT);
			process->flags = pick(4) ? 0 : (unsigned)pick(512);
			add_comm(rank, pick(2) ? API_MPI : API_NCCL, 1, pick(2) ? "" : "0-2", 3)
				->entered = (uint64_t)pick(3);
			for (int count = pick(3); count; count--)
				add_random_thread(rank, size);
		}

		const bool has_hang = strcmp(verdict(), "none") != 0;

		assert_true(!has_hang || isdigit(output.data[strlen(output.data) - 1]));

		const bool is_stalled = has_hang || strstr(rendered(render_hang), "\nstalled: ");

		assert_int_equal(is_stalled, !strstr(rendered(render_waits_dot), "no hang"));
		assert_says(render_waits, "RANK");
	}
}

TEST(a_large_job_gets_a_short_answer)
{
	for (const struct shape *shape = shapes; shape < shapes + COUNT_OF(shapes); shape++) {
		new_job(LARGE_JOB);
		shape->make(LARGE_JOB);
		assert_verdict(shape->verdict);
		assert_in_range(strlen(rendered(render_hang)), 1, 2000);
		assert_in_range(occurrences(rendered(render_waits_dot), "label="), 2, 20);
		assert_in_range(strlen(rendered(render_waits)), 1, 80 * LARGE_JOB);
	}
}

static int draw(const char *name, int size)
{
	for (const struct shape *shape = shapes; shape < shapes + COUNT_OF(shapes); shape++) {
		if (strcmp(shape->name, name) != 0 || size < 4)
			continue;
		new_job(size);
		shape->make(size);
		return fputs(rendered(render_waits_dot), stdout) < 0;
	}
	fprintf(stderr, "no shape %s of %d ranks\n", name, size);
	return 2;
}

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(an_empty_session_has_no_hang),
		cmocka_unit_test(a_cycle_is_told_apart_from_those_behind_it),
		cmocka_unit_test(a_message_that_nobody_took_shows_the_likely_mistake),
		cmocka_unit_test(no_mistake_is_guessed_behind_a_slow_rank),
		cmocka_unit_test(calls_in_flight_show_a_wrong_order_or_root),
		cmocka_unit_test(a_communicator_goes_by_its_name_or_its_site),
		cmocka_unit_test(a_young_cycle_is_not_a_hang),
		cmocka_unit_test(a_rank_that_stalls_a_moment_later_is_not_blamed),
		cmocka_unit_test(a_message_under_way_is_no_deadlock),
		cmocka_unit_test(half_of_a_sendrecv_may_be_done),
		cmocka_unit_test(a_delayed_message_is_no_deadlock),
		cmocka_unit_test(a_wildcard_deadlocks_only_if_nobody_can_send),
		cmocka_unit_test(waitany_needs_one_and_waitall_needs_all),
		cmocka_unit_test(a_free_or_polling_thread_could_end_a_cycle),
		cmocka_unit_test(a_listening_thread_of_a_working_rank_is_no_hang),
		cmocka_unit_test(a_collective_waits_only_for_its_own_members),
		cmocka_unit_test(nccl_members_are_found_by_their_records),
		cmocka_unit_test(an_nccl_peer_is_whoever_holds_that_place),
		cmocka_unit_test(the_holders_win_over_an_nccl_agents_guess),
		cmocka_unit_test(a_rank_that_never_joins_an_nccl_communicator_is_named),
		cmocka_unit_test(a_replayed_collective_is_known_by_being_in_flight),
		cmocka_unit_test(each_way_to_drop_out_is_named),
		cmocka_unit_test(a_stopped_rank_is_to_blame_for_its_cycle),
		cmocka_unit_test(a_call_that_an_attach_found_is_not_blamed),
		cmocka_unit_test(an_attach_blames_neither_a_listener_nor_a_finished_rank),
		cmocka_unit_test(a_wait_for_the_device_may_be_one_for_unseen_nccl),
		cmocka_unit_test(a_rank_that_never_starts_or_finishes_mpi_is_named),
		cmocka_unit_test(the_dead_of_an_earlier_run_are_not_blamed),
		cmocka_unit_test(a_call_that_names_no_peer_waits_for_those_that_do_not_wait),
		cmocka_unit_test(a_wait_that_leaves_what_is_known_has_no_culprit),
		cmocka_unit_test(a_missing_member_is_named_only_if_it_is_the_one_candidate),
		cmocka_unit_test(
			a_nonblocking_collective_waits_for_a_member_that_does_not_drive_it),
		cmocka_unit_test(a_wildcard_does_not_blame_those_that_have_finished),
		cmocka_unit_test(listeners_neither_stall_nor_hide_the_culprit),
		cmocka_unit_test(two_jobs_make_no_cycle_together),
		cmocka_unit_test(names_stay_text),
		cmocka_unit_test(a_garbled_member_list_never_gives_a_deadlock),
		cmocka_unit_test(a_senseless_snapshot_still_gets_an_answer),
		cmocka_unit_test(a_large_job_gets_a_short_answer),
	};

	if (argc == 3)
		return draw(argv[1], (int)strtol(argv[2], NULL, 10));
	return cmocka_run_group_tests(tests, NULL, NULL);
}
