/* Communicators' members, as the totals and the readers of events work them out. */
#include <string.h>

#include "lib/jsonl/json_zst.h"
#include "lib/store/block_encode.h"
#include "lib/totals/fold.h"
#include "lib/views/views.h"
#include "tests/unit/scratch.h"
#include "tests/unit/unit.h"

#define MESSAGES "SRC DST MESSAGES BYTES\n"
#define COMMS "COMM API SIZE COLLECTIVES BYTES RANKS NAME\n"
#define JOB 1
#define OTHER_JOB 3

static struct summary *nodes[2];

static int begin(void **state)
{
	(void)state;
	nodes[0] = summary_new();
	nodes[1] = summary_new();
	return 0;
}

static int end(void **state)
{
	(void)state;
	summary_free(nodes[0]);
	summary_free(nodes[1]);
	return 0;
}

/* One process's view of one communicator. */
struct holder {
	int node;
	uint64_t job;
	int32_t rank;
	enum api api;
	int64_t comm, size;
};

static void add(struct holder from, struct event event)
{
	event.api = from.api;
	event.name = event.name ?: &name_empty;
	event.process = &(struct process_info){from.job << 32 | (uint32_t)from.rank,
					       from.job,
					       from.rank,
					       1,
					       &name_empty,
					       &name_empty};
	summary_add(nodes[from.node], &event);
}

static void describe(struct holder from, int64_t own_rank, const char *members, const char *name)
{
	struct name_pool *names = &nodes[from.node]->names;

	add(from, (struct event){.type = EVENT_COMM,
				 .name = name_pool_text(names, name),
				 .field = {[COMM_ID].integer = from.comm,
					   [COMM_SIZE].integer = from.size,
					   [COMM_RANK].integer = 1 + own_rank,
					   [COMM_MEMBERS].text = name_pool_text(names, members)}});
}

static struct event sending(int64_t comm, int64_t to, int64_t guess)
{
	return (struct event){.type = EVENT_SEND,
			      .field = {[MESSAGE_PEER].integer = guess,
					[MESSAGE_BYTES].integer = 8,
					[MESSAGE_COMM].integer = comm,
					[MESSAGE_COMM_PEER].integer = 1 + to}};
}

static void send_to(struct holder from, int64_t to, int64_t guess)
{
	add(from, sending(from.comm, to, guess));
}

static void reduce(struct holder from, int times)
{
	while (times--)
		add(from, (struct event){.type = EVENT_COLL,
					 .field = {[COLL_COMM].integer = from.comm,
						   [COLL_BYTES].integer = 10,
						   [COLL_SIZE].integer = from.size}});
}

/* Merges the stored `parts` of the nodes in both orders, and compares without the padding. */
static void assert_shows(void (*render)(const struct view *, struct buffer *), unsigned parts,
			 const char *wanted)
{
	for (int first = 0; first < 2; first++) {
		struct summary *all = summary_new();
		struct buffer bytes = {0}, text = {0};

		for (int i = 0; i < 2; i++) {
			summary_encode(nodes[i ^ first], parts, &bytes);
			assert_int_equal(summary_merge(all, bytes.data, bytes.size, PARTS_ALL, 0),
					 0);
			bytes.size = 0;
		}
		summary_resolve_sends(all);
		render(&(struct view){"s", all, ALL_RANKS, 0, NULL}, &bytes);
		for (const char *at = buffer_text(&bytes); *at; at++)
			if (*at != ' ' || (text.size && !strchr(" \n", text.data[text.size - 1])))
				buffer_putc(&text, *at);
		assert_string_equal(buffer_text(&text), wanted);
		buffer_free(&bytes);
		buffer_free(&text);
		summary_free(all);
	}
}

static void assert_messages(const char *wanted)
{
	assert_shows(render_messages, MESSAGES_PARTS, wanted);
}

TEST(a_peer_is_unknown_until_its_node_has_described_it)
{
	const struct holder sender = {0, JOB, 2, API_NCCL, 77, 2};

	send_to(sender, 1, -1);
	describe(sender, 0, "", "");
	describe((struct holder){1, OTHER_JOB, 5, API_NCCL, 77, 2}, 1, "", "");
	assert_messages(MESSAGES "2 -1 1 8\n");
	describe((struct holder){1, JOB, 6, API_NCCL, 77, 2}, 1, "", "");
	send_to(sender, 1, -1);
	assert_messages(MESSAGES "2 6 2 16\n");
	describe((struct holder){0, JOB, 7, API_NCCL, 77, 2}, 1, "", "");
	assert_messages(MESSAGES "2 -1 2 16\n");
}

TEST(a_guess_stands_only_until_a_member_refutes_it)
{
	const struct holder sender = {0, JOB, 0, API_NCCL, 77, 3};

	describe(sender, 0, "0-2", "");
	send_to(sender, 1, 1);
	assert_messages(MESSAGES "0 1 1 8\n");
	describe((struct holder){1, JOB, 1, API_NCCL, 77, 3}, 2, "", "");
	assert_messages(MESSAGES "0 -1 1 8\n");
	assert_shows(render_comms, COMMS_PARTS, COMMS "77 nccl 3 0 0 0-1 -\n");
	describe((struct holder){1, JOB, 2, API_NCCL, 77, 3}, 1, "", "");
	assert_messages(MESSAGES "0 2 1 8\n");
}

TEST(splits_and_jobs_that_share_an_id_have_rows_of_their_own)
{
	for (int32_t rank = 0; rank < 4; rank++) {
		const struct holder part = {rank / 2, JOB, rank, API_MPI, 9, 2};
		const struct holder world = {rank / 2, JOB, rank, API_MPI, 0, 4};

		reduce(part, 1 + rank % 2);
		describe(part, rank / 2, rank % 2 ? "1,3" : "0,2", rank == 3 ? "odd ones" : "");
		reduce(world, 5);
		reduce((struct holder){0, OTHER_JOB, 0, API_MPI, 0, 1}, 1);
		describe((struct holder){0, JOB, rank, API_MPI, 8, 4}, 0,
			 rank < 2 ? "0-1,2-3" : "3-2,0-1", "bridge");
	}
	assert_shows(render_comms, COMMS_PARTS,
		     COMMS "0 mpi 4 5 200 0-3 MPI_COMM_WORLD\n"
			   "0 mpi 1 4 40 0 MPI_COMM_WORLD\n"
			   "9 mpi 2 2 40 1,3 odd ones\n"
			   "9 mpi 2 1 20 0,2 -\n"
			   "8 mpi 4 0 0 0-3 bridge\n");
}

TEST(a_process_with_several_devices_counts_a_collective_once)
{
	const struct holder process = {0, JOB, 0, API_NCCL, 77, 3};

	for (int time = 0; time < 2; time++)
		for (int device = 0; device < 3; device++) {
			describe(process, device, "", "");
			reduce(process, 1);
		}
	assert_shows(render_comms, COMMS_PARTS, COMMS "77 nccl 3 2 60 0 -\n");
}

TEST(totals_without_members_give_those_who_took_part)
{
	for (int32_t rank = 0; rank < 2; rank++)
		reduce((struct holder){rank, JOB, 3 * rank, API_MPI, 9, 4}, 2);
	assert_shows(render_comms, PARTS_ALL & ~(unsigned)PART_MEMBERS,
		     COMMS "9 mpi - 2 40 0,3 -\n");
}

TEST(freed_communicators_make_way_for_open_busy_and_late_ones)
{
	const int64_t open_id = 1, busy_id = 2, last_id = 40000;
	const struct map *members = &nodes[0]->comms.members;
	struct map open = {0};
	uint64_t bytes = 0, count = 0;
	size_t kept = 0;

	map_add(&open, &(struct comm_id){API_MPI, (uint64_t)open_id}, sizeof(struct comm_id), 1);
	for (int64_t id = 1; id <= last_id; id++) {
		const struct holder mpi = {0, JOB, 0, API_MPI, id, 1};

		reduce(mpi, id == busy_id ? 5 : 1);
		if (summary_is_due_to_fold(nodes[0]))
			assert_true(summary_fold_comms(nodes[0], &open));
		assert_true(members->count < 11 * FREED_COMMS_KEPT);
	}
	for (size_t i = 0; i < members->count; i++) {
		const struct comm_member *member = members->values[i];
		const int64_t id = (int64_t)member->key.comm;

		bytes += member->bytes;
		kept += id == open_id || id == busy_id || id > last_id - FREED_COMMS_KEPT;
	}
	for (size_t i = 0; i < nodes[0]->tables[TABLE_COLLECTIVES].count; i++)
		count += ((struct row *)nodes[0]->tables[TABLE_COLLECTIVES].values[i])->count;
	assert_int_equal(nodes[0]->tables[TABLE_COLLECTIVES].count, members->count);
	assert_int_equal(kept, 2 + FREED_COMMS_KEPT);
	assert_int_equal(count, last_id + 4);
	assert_int_equal(bytes, 10 * count);
	map_free(&open);
}

TEST(endless_communicators_are_folded_and_lose_no_bytes)
{
	nodes[0]->row_limit = 2;
	for (int64_t id = 1; id <= 100; id++) {
		const struct holder mpi = {0, JOB, 0, API_MPI, id, 1};
		const struct holder nccl = {0, JOB, 0, API_NCCL, id, 1};

		describe(mpi, 0, "0", "");
		reduce(mpi, 1);
		describe(nccl, 0, "", "");
		send_to(nccl, 0, -1);
	}
	assert_true(nodes[0]->comms.has_folded);
	assert_int_equal(nodes[0]->comms.roster.holders.count + nodes[0]->comms.sends.count, 4);
	assert_messages(MESSAGES "0 -1 98 784\n0 0 2 16\n");
	assert_shows(render_comms, COMMS_PARTS,
		     COMMS "- mpi - - 980 - (too many communicators)\n"
			   "1 mpi 1 1 10 0 -\n2 mpi 1 1 10 0 -\n"
			   "1 nccl 1 0 0 0 -\n2 nccl 1 0 0 0 -\n"
			   "- nccl - - 0 - (too many communicators)\n");
}

static int loads;

/* The context is the rank that holds place 2 of communicator 77, or -1. */
static void load(void *holder, struct roster *roster)
{
	loads++;
	if (*(int32_t *)holder >= 0)
		roster_add(roster, &(struct comm_place){JOB, API_NCCL, 77, 2}, *(int32_t *)holder);
}

TEST(a_follower_reloads_only_for_a_vacant_place_that_is_new_to_it)
{
	int32_t holder = -1;
	struct roster_reader reader = {.source = {load, &holder}};
	const struct place_query first = {{JOB, API_NCCL, 77, 1}, -1};
	const struct place_query second = {{JOB, API_NCCL, 77, 2}, -1};

	loads = 0;
	assert_int_equal(roster_ask(&reader, &first), -1);
	holder = 6;
	reader.is_behind = true;
	assert_int_equal(roster_ask(&reader, &first), -1);
	assert_int_equal(loads, 1);
	assert_int_equal(roster_ask(&reader, &second), 6);
	assert_int_equal(loads, 2);
	roster_reader_free(&reader);
}

static void assert_peers(struct json_zst *file, const char *wanted)
{
	char frames[1024], text[1024] = "";
	const ssize_t size = json_zst_read(file, frames, sizeof(frames), 0);
	struct buffer peers = {0};

	assert_false(ZSTD_isError(ZSTD_decompress(text, sizeof(text) - 1, frames, (size_t)size)));
	for (const char *at = text; (at = strstr(at, "\"peer\":")); at++)
		buffer_printf(&peers, "%ld ", strtol(at + strlen("\"peer\":"), NULL, 10));
	assert_string_equal(buffer_text(&peers), wanted);
	buffer_free(&peers);
}

TEST(cached_events_follow_the_roster_of_each_reader)
{
	const struct process_info process = {1, JOB, 0, 1, &name_empty, &name_empty};
	struct store *store = open_scratch_store((struct store_cursor){0}, NULL);
	struct block_encoder encoder = {0};
	struct buffer block = {0};
	int32_t holder = -1;

	for (int i = 0; i < 3; i++) {
		struct event event = sending(77, 1, i == 1 ? 4 : -1);

		event.api = i == 1 ? API_MPI : API_NCCL;
		event.name = &name_empty;
		event.process = &process;
		block_add_event(&encoder, &event);
	}
	block_finish(&encoder, 1, 0, &block);
	assert_int_equal(store_append(store, &block), 0);

	struct json_zst *early = json_zst_open(store, (struct roster_source){load, &holder});
	struct json_zst *late = json_zst_open(store, (struct roster_source){load, &holder});

	assert_peers(early, "-1 4 -1 ");
	holder = 12345;
	assert_peers(late, "12345 4 12345 ");
	assert_peers(early, "-1 4 -1 ");
	json_zst_close(early);
	json_zst_close(late);
	store_close(store);
	block_encoder_free(&encoder);
	buffer_free(&block);
}

#define ON_TWO_NODES(test) cmocka_unit_test_setup_teardown(test, begin, end)

int main(void)
{
	const struct CMUnitTest tests[] = {
		ON_TWO_NODES(a_peer_is_unknown_until_its_node_has_described_it),
		ON_TWO_NODES(a_guess_stands_only_until_a_member_refutes_it),
		ON_TWO_NODES(splits_and_jobs_that_share_an_id_have_rows_of_their_own),
		ON_TWO_NODES(a_process_with_several_devices_counts_a_collective_once),
		ON_TWO_NODES(totals_without_members_give_those_who_took_part),
		ON_TWO_NODES(freed_communicators_make_way_for_open_busy_and_late_ones),
		ON_TWO_NODES(endless_communicators_are_folded_and_lose_no_bytes),
		cmocka_unit_test(a_follower_reloads_only_for_a_vacant_place_that_is_new_to_it),
		cmocka_unit_test(cached_events_follow_the_roster_of_each_reader),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
