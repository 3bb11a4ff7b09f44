/* The audit and the judge, on made-up events of four ranks on one node or on four. */
#include <stdio.h>
#include <string.h>

#include "lib/abi/page.h"
#include "lib/base/memory.h"
#include "lib/mistakes/audit.h"
#include "lib/mistakes/judge/judge.h"
#include "tests/unit/unit.h"

#define RANKS 4
#define FOR_EACH_RANK() for (int rank = 0; rank < RANKS; rank++)
#define ANY HINT_ANY_SOURCE
#define INTS (HINT_EQUAL_SIZE | DATATYPE_INT32)
/* More steps than a rank's sample has. */
#define MANY 20000

static struct name_pool names;
static struct audit audits[RANKS];
static struct process_info processes[RANKS];
static struct auditee *auditees[RANKS];
static struct judge *judge;
static struct buffer rows; /* "KIND RANKS SITE;" for each alert */
static struct buffer texts;
static struct map keys;
static int64_t now;
static int32_t tid;

static void keep_alert(void *unused, const struct alert *alert)
{
	const uint64_t key[] = {alert->kind, alert->key};

	(void)unused;
	if (map_find(&keys, key, sizeof(key)))
		return;
	map_add(&keys, key, sizeof(key), 1);
	buffer_printf(&rows, "%s ", alert_kind_names[alert->kind]);
	FOR_EACH_RANK() {
		bool is_named = false;

		for (size_t i = 0; i < alert->rank_count; i++)
			is_named |= alert->ranks[i] == rank;
		if (is_named)
			buffer_printf(&rows, "%d", rank);
	}
	buffer_printf(&rows, " %s;", alert->site);
	buffer_puts(&texts, alert->text);
}

static struct event event_of(int rank, enum event_type type, const char *call, const char *site)
{
	return (struct event){.type = type,
			      .api = call[0] == 'n' ? API_NCCL : API_MPI,
			      .tid = tid,
			      .ts = now += 10,
			      .dur = 1,
			      .name = name_pool_text(&names, call),
			      .site = name_pool_text(&names, site),
			      .process = &processes[rank]};
}

static void add(int rank, struct event event, unsigned hints)
{
	audit_add(auditees[rank]->audit, &event, hints);
}

static void call(int rank, const char *name, int64_t request, int64_t error)
{
	struct event event = event_of(rank, EVENT_CALL, name, "call.c:1");

	event.field[CALL_REQUEST].integer = request;
	event.field[CALL_ERROR].integer = error;
	add(rank, event, 0);
}

static void request(int rank, const char *name, int64_t id, enum request_action action)
{
	struct event event = event_of(rank, EVENT_REQUEST, name, "request.c:1");

	event.flags = EVENT_NESTED;
	event.field[REQUEST_ID].integer = id;
	event.field[REQUEST_ACTION].integer = action;
	add(rank, event, 0);
}

struct message {
	int peer, tag;
	unsigned hints;
	int64_t request;
	const char *call, *site;
};

static void add_message(int rank, enum event_type type, struct message message)
{
	const bool sends = type == EVENT_SEND;
	struct event event = event_of(rank, type,
				      message.call
					      ?: sends ? "MPI_Send"
						       : "MPI_Recv",
				      message.site
					      ?: sends ? "send.c:1"
						       : "recv.c:1");

	event.flags = !strcmp(event.name->text, "MPI_Sendrecv") ? EVENT_NESTED : 0;
	event.field[MESSAGE_PEER].integer = message.peer;
	event.field[MESSAGE_TAG].integer = message.tag;
	event.field[MESSAGE_BYTES].integer = 4;
	event.field[MESSAGE_REQUEST].integer = message.request;
	add(rank, event, message.hints);
}
#define SEND(rank, ...) add_message(rank, EVENT_SEND, (struct message){.peer = __VA_ARGS__})
#define RECV(rank, ...) add_message(rank, EVENT_RECV, (struct message){.peer = __VA_ARGS__})

struct collective {
	const char *call, *site;
	int64_t seq, root, bytes;
	enum reduction op;
	unsigned hints;
	bool is_under_way;
};

static void add_collective(int rank, struct collective given)
{
	struct event event = event_of(rank, EVENT_COLL, given.call, given.site ?: "coll.c:1");

	event.field[COLL_SEQ].integer = given.seq ?: 1;
	event.field[COLL_ROOT].integer = given.root;
	event.field[COLL_COMM_ROOT].integer = given.root + 1;
	event.field[COLL_BYTES].integer = given.bytes;
	event.field[COLL_OP].integer = given.op;
	event.field[COLL_SIZE].integer = RANKS;
	if (given.is_under_way)
		audit_add_under_way(auditees[rank], &event, given.hints);
	else
		add(rank, event, given.hints);
}
#define COLL(rank, ...) add_collective(rank, (struct collective){.call = __VA_ARGS__})

static void join(int node_count, unsigned status)
{
	judge = judge_new();
	tid = 1;
	FOR_EACH_RANK() {
		audits[rank] = (struct audit){.epoch_ns = 1};
		processes[rank] =
			(struct process_info){.key = 1 + (uint64_t)rank, .job = 7, .rank = rank};
	}
	FOR_EACH_RANK()
		auditees[rank] = audit_process(&audits[rank % node_count], &processes[rank], RANKS,
					       STATUS_MPI_STARTED | status);
}

static void begin(int node_count)
{
	join(node_count, STATUS_MPI_COMPARABLE);
	FOR_EACH_RANK()
		call(rank, "MPI_Init", 0, 0);
}

static void hand_over(bool with_tally)
{
	for (size_t node = 0; node < RANKS; node++) {
		SCOPED_BUFFER notes = {0};

		audit_take_notes(&audits[node], &notes);
		if (with_tally)
			audit_tally(&audits[node], &notes);
		assert_true(judge_take(judge, (struct note_source){.node = node}, notes.data,
				       notes.size));
	}
}

static void look(bool is_final)
{
	hand_over(false);
	judge_look(judge, is_final, (struct alert_sink){.raise = keep_alert});
}

static void expect_verdict(const char *expected, const char *words)
{
	look(true);
	assert_string_equal(buffer_text(&rows), expected);
	if (!strstr(buffer_text(&texts), words))
		fail_msg("\"%s\" lacks \"%s\"", texts.data, words);
	FOR_EACH_RANK()
		audit_free(&audits[rank]);
	judge_free(judge);
	map_free(&keys);
	rows.size = texts.size = 0;
}

static void end(bool is_clean, const char *expected, const char *words)
{
	FOR_EACH_RANK() {
		if (is_clean)
			call(rank, "MPI_Finalize", 0, 0);
		audit_end(auditees[rank], !is_clean, now += 10);
	}
	expect_verdict(expected, words);
}

static void end_in_silence(void)
{
	end(true, "", "");
}

#define ON_ONE_NODE_AND_ON_FOUR() \
	for (int nodes = 1; nodes <= RANKS && (begin(nodes), true); nodes += RANKS - 1)

TEST(the_member_that_differs_is_named_once)
{
	for (int odd = 0; odd < RANKS; odd++) {
		char expected[32];

		snprintf(expected, sizeof(expected), "mismatch %d coll.c:1;", odd);
		ON_ONE_NODE_AND_ON_FOUR() {
			FOR_EACH_RANK()
				for (int seq = 1; seq < 50; seq++)
					COLL(rank, "MPI_Reduce", .seq = seq, .root = rank == odd);
			end(true, expected, "with root 1 (coll.c:1), but ranks");
		}
		ON_ONE_NODE_AND_ON_FOUR() {
			FOR_EACH_RANK()
				COLL(rank, "MPI_Allreduce",
				     .op = rank == odd ? REDUCE_MAX : REDUCE_SUM);
			end(true, expected, "operation max");
		}
		ON_ONE_NODE_AND_ON_FOUR() {
			FOR_EACH_RANK()
				COLL(rank, "MPI_Bcast", .bytes = rank == odd ? 16 : 8,
				     .hints = INTS, .is_under_way = rank != 0);
			end(false, expected, "16 bytes");
		}
		ON_ONE_NODE_AND_ON_FOUR() {
			FOR_EACH_RANK()
				COLL(rank, "ncclAllReduce", .bytes = rank == odd ? 16 : 8);
			end(true, expected, "16 bytes");
		}
	}
}

TEST(a_tie_blames_no_side_alone)
{
	ON_ONE_NODE_AND_ON_FOUR() {
		FOR_EACH_RANK()
			COLL(rank, "MPI_Bcast",
			     .hints = rank < 2 ? DATATYPE_INT32 : DATATYPE_FLOAT32);
		end(true, "mismatch 0123 coll.c:1;", "No majority");
	}
}

TEST(what_follows_a_wrong_kind_is_not_reported)
{
	ON_ONE_NODE_AND_ON_FOUR() {
		FOR_EACH_RANK() {
			COLL(rank, rank == 2 ? "MPI_Reduce" : "MPI_Bcast", .site = "first.c:1");
			COLL(rank, rank == 2 ? "MPI_Bcast" : "MPI_Reduce", .seq = 2);
		}
		end(true, "mismatch 2 first.c:1;", "rank 2 called MPI_Reduce");
	}
}

TEST(two_runs_under_one_id_are_not_compared)
{
	join(RANKS, 0);
	FOR_EACH_RANK()
		COLL(rank, "ncclAllReduce", .bytes = 8);
	COLL(0, "ncclAllReduce", .seq = 2, .bytes = 8);
	hand_over(false);
	FOR_EACH_RANK() {
		audit_end(auditees[rank], true, now);
		auditees[rank] = audit_process(&audits[rank], &processes[rank], RANKS, 0);
	}
	for (int seq = 1; seq <= 2; seq++)
		FOR_EACH_RANK()
			COLL(rank, "ncclAllReduce", .seq = seq, .bytes = 16);
	end(false, "", "");
}

/* As when the whole job runs while the drain waits for a site. */
TEST(ranks_that_were_last_seen_in_mpi_init_have_skipped_nothing)
{
	join(1, STATUS_MPI_COMPARABLE);
	audit_process(&audits[0], &processes[0], RANKS, STATUS_MPI_COMPARABLE);
	for (int rank = RANKS; rank--;) {
		audit_process(&audits[0], &processes[rank], RANKS,
			      STATUS_MPI_COMPARABLE | STATUS_MPI_STARTED);
		call(rank, "MPI_Init", 0, 0);
		COLL(rank, "MPI_Barrier");
		call(rank, "MPI_Finalize", 0, 0);
		audit_end(auditees[rank], false, now += 10);
	}
	expect_verdict("", "");
}

TEST(a_skipped_collective_shows_at_the_end)
{
	ON_ONE_NODE_AND_ON_FOUR() {
		FOR_EACH_RANK()
			for (int seq = 1; seq <= 2 - (rank == 1); seq++)
				COLL(rank, "MPI_Bcast", .seq = seq);
		end(true, "mismatch 1 coll.c:1;", "rank 1 ended without it");
	}
}

TEST(legal_differences_are_no_mismatch)
{
	ON_ONE_NODE_AND_ON_FOUR() {
		FOR_EACH_RANK() {
			COLL(rank, "MPI_Gatherv", .bytes = rank);
			COLL(rank, rank ? "MPI_Bcast" : "MPI_Bcast_c", .seq = 2, .bytes = 8,
			     .hints = rank ? INTS : HINT_EQUAL_SIZE);
			COLL(rank, "MPI_Reduce", .seq = 3, .root = rank, .hints = HINT_TWO_GROUPS);
			COLL(rank, "MPI_Reduce", .seq = 4, .op = rank ? REDUCE_SUM : REDUCE_USER);
		}
		end_in_silence();
	}
}

TEST(on_a_node_every_collective_is_compared)
{
	begin(1);
	for (int first = 1; first < 5 * MANY; first += MANY / 4) {
		FOR_EACH_RANK()
			for (int seq = first; seq < first + MANY / 4; seq++)
				COLL(rank, "MPI_Reduce", .seq = seq,
				     .root = rank == 3 && seq == 77777);
		look(false);
	}
	assert_int_equal(audits[0].skipped, SKIPPED_STEPS);
	end(true, "mismatch 3 coll.c:1;", "collective 77777");
}

TEST(a_mismatch_is_raised_while_the_job_hangs)
{
	begin(RANKS);
	for (int rank = 0; rank < 3; rank++)
		COLL(rank, "MPI_Reduce", .root = rank, .is_under_way = true);
	look(false);
	assert_int_equal(rows.size, 0);
	look(false);
	look(false);
	assert_string_equal(buffer_text(&rows), "mismatch 012 coll.c:1;");
	end(false, "mismatch 012 coll.c:1;", "");
}

static void play_ping_pong(int count, bool changes_tag)
{
	for (int i = 0; i < count; i++) {
		SEND(0, 1, .tag = changes_tag * i);
		RECV(1, 0, .tag = changes_tag * i);
		SEND(1, 0);
		RECV(0, 1);
	}
}

TEST(one_unreceived_message_among_many)
{
	ON_ONE_NODE_AND_ON_FOUR() {
		play_ping_pong(MANY, true);
		SEND(0, 1, .tag = 5, .site = "lost.c:1");
		end(true, "unreceived 0 lost.c:1;", "rank 0 sent to rank 1 with tag 5");
	}
}

TEST(a_persistent_collective_is_no_open_receive)
{
	for (int has_ended = 0; has_ended < 2; has_ended++) {
		begin(1);
		request(1, "MPI_Start", 3, ACTION_START);
		if (has_ended)
			request(1, "MPI_Wait", 3, ACTION_COMPLETE);
		SEND(0, 1);
		end(true, has_ended ? "unreceived 0 send.c:1;" : "", "");
	}
}

TEST(too_many_open_envelopes_end_the_counting_and_say_so)
{
	begin(1);
	for (int tag = 0; tag < 3 * (int)BALANCES_LIMIT; tag++)
		SEND(0, 1, .tag = tag);
	assert_true(audits[0].skipped & SKIPPED_ENVELOPES);
	assert_null(auditees[0]->job->balances.slots);
	end_in_silence();
}

TEST(a_message_is_not_unreceived_if_its_receive_may_have_been_missed)
{
	for (int doubt = 0; doubt < 7; doubt++) {
		if (doubt == 0)
			join(1, STATUS_MPI_COMPARABLE); /* the recording began late */
		else
			begin(1);
		if (doubt == 1)
			add(1, event_of(1, EVENT_LOST, "", ""), 0);
		if (doubt == 2)
			audit_stop(auditees[1], now);
		if (doubt == 3)
			call(0, "MPI_Cancel", 0, 0);
		if (doubt == 4)
			call(1, "MPI_Irecv", 1, 0);
		if (doubt == 5)
			audit_process(&audits[0], &processes[1], RANKS, STATUS_MPI_STARTED);
		SEND(0, 1);
		end(doubt != 6, "", "");
	}
}

TEST(ranks_that_were_attached_are_not_compared)
{
	join(1, STATUS_ATTACHED);
	FOR_EACH_RANK() {
		COLL(rank, "MPI_Bcast", .root = rank);
		COLL(rank, "ncclBroadcast", .root = rank);
	}
	end_in_silence();
}

TEST(hang_is_told_of_the_unreceived)
{
	ON_ONE_NODE_AND_ON_FOUR() {
		struct unreceived found = {0};

		play_ping_pong(3, false);
		SEND(0, 1, .tag = 7);
		hand_over(true);

		const uint64_t mark = judge_mark(judge);

		judge_unreceived(judge, mark, &found);
		assert_int_equal(found.count, 0);
		/* Each node's second tally replaces its first. */
		hand_over(true);
		hand_over(true);
		judge_unreceived(judge, mark, &found);
		assert_int_equal(found.count, 1);
		assert_true(found.sends->receiver == 1 && found.sends->tag == 7);
		assert_string_equal(found.sends->site, "send.c:1");
		free(found.sends);
		end(false, "", "");
	}
}

TEST(a_message_s_datatypes_must_agree)
{
	ON_ONE_NODE_AND_ON_FOUR() {
		SEND(0, 1, .hints = DATATYPE_INT32);
		SEND(0, 1, .hints = DATATYPE_FLOAT32);
		RECV(1, 0, .hints = DATATYPE_INT32, .site = "right.c:1");
		RECV(1, 0, .hints = DATATYPE_INT32);
		end(true, "mismatch 01 recv.c:1;", "sent 32-bit floats");
	}
	/* Receives may be completed in another order than they matched in. */
	ON_ONE_NODE_AND_ON_FOUR() {
		SEND(0, 1, .hints = DATATYPE_INT32);
		SEND(0, 1, .hints = DATATYPE_FLOAT32);
		call(1, "MPI_Irecv", 1, 0);
		call(1, "MPI_Irecv", 2, 0);
		RECV(1, 0, .hints = DATATYPE_FLOAT32, .request = 2, .call = "MPI_Wait");
		RECV(1, 0, .hints = DATATYPE_INT32, .request = 1, .call = "MPI_Wait");
		end_in_silence();
	}
}

static void pass_around(const char *send, const char *receive)
{
	FOR_EACH_RANK() {
		SEND(rank, (rank + 1) % RANKS, .call = send, .site = "ring.c:1");
		RECV(rank, (rank + RANKS - 1) % RANKS, .call = receive, .site = "ring.c:2");
	}
}

TEST(sends_before_receives_are_unsafe)
{
	ON_ONE_NODE_AND_ON_FOUR() {
		play_ping_pong(MANY, false);
		pass_around("MPI_Send", "MPI_Recv");
		end(true, "unsafe 0123 ring.c:1;", "(ring.c:1) for rank 1, rank 1 for rank 2");
	}
	ON_ONE_NODE_AND_ON_FOUR() {
		SEND(0, 1, .call = "MPI_Isend", .request = 1);
		request(0, "MPI_Wait", 1, ACTION_COMPLETE);
		call(0, "MPI_Wait", 0, 0);
		FOR_EACH_RANK()
			COLL(rank, "MPI_Barrier");
		RECV(1, 0);
		end(true, "unsafe 0 send.c:1;", "rank 1 in MPI_Barrier");
	}
	ON_ONE_NODE_AND_ON_FOUR() {
		SEND(0, 1, .tag = 1);
		SEND(0, 1, .tag = 2);
		RECV(1, 0, .tag = 2);
		RECV(1, 0, .tag = 1);
		end(true, "unsafe 0 send.c:1;", "rank 1 in MPI_Recv");
	}
}

TEST(safe_exchanges_are_not)
{
	ON_ONE_NODE_AND_ON_FOUR() {
		pass_around("MPI_Bsend", "MPI_Recv");
		pass_around("MPI_Isend", "MPI_Recv");
		pass_around("MPI_Sendrecv", "MPI_Sendrecv");
		FOR_EACH_RANK() {
			call(rank, "MPI_Irecv", 9, 0);
			SEND(rank, rank ^ 1);
			RECV(rank, rank ^ 1, .request = 9, .call = "MPI_Wait");
		}
		end_in_silence();
	}
	/* Without buffering, rank 0's first wildcard would take rank 1's message. */
	ON_ONE_NODE_AND_ON_FOUR() {
		SEND(1, 0);
		SEND(1, 2);
		RECV(2, 1);
		SEND(2, 0);
		RECV(0, 2, .hints = ANY);
		SEND(0, 1);
		RECV(1, 0);
		RECV(0, 1, .hints = ANY);
		end_in_silence();
	}
	ON_ONE_NODE_AND_ON_FOUR() {
		SEND(0, 1);
		SEND(1, 0);
		tid = 2;
		RECV(0, 1);
		RECV(1, 0);
		end_in_silence();
	}
}

TEST(leaks_and_errors_give_one_row_for_each_place)
{
	ON_ONE_NODE_AND_ON_FOUR() {
		for (int rank = 1; rank < 3; rank++) {
			request(rank, "MPI_Irecv", 1, ACTION_LEAK);
			request(rank, "MPI_Irecv", 2, ACTION_LEAK);
		}
		FOR_EACH_RANK()
			call(rank, "MPI_File_open", 0, 42);
		call(0, "MPI_Send", 0, 6);
		call(0, "MPI_Send", 0, 6);
		end(true, "error 0 call.c:1;leak 12 request.c:1;", "4 requests of MPI_Irecv");
	}
}

TEST(only_the_first_abort_is_a_fault)
{
	for (int dies_first = 0; dies_first < 2; dies_first++) {
		begin(RANKS);
		if (dies_first) {
			audit_end(auditees[0], true, now);
			auditees[0] = audit_process(&audits[0], &processes[0], RANKS, 0);
		}
		for (int rank = 2; rank > 0; rank--) {
			const struct event event =
				event_of(rank, EVENT_CALL, "MPI_Recv",
					 rank == 2 ? "first.c:1" : "a_victim.c:1");

			audit_add_abort(auditees[rank], &event,
					name_pool_text(&names, "MPI_ERR_X"));
		}
		call(3, "MPI_Send", 0, 6);
		end(false, dies_first ? "" : "error 2 first.c:1;",
		    dies_first ? "" : "got MPI_ERR_X");
	}
}

TEST(damaged_notes_do_no_harm)
{
	SCOPED_BUFFER notes = {0};

	begin(1);
	pass_around("MPI_Send", "MPI_Recv");
	FOR_EACH_RANK() {
		COLL(rank, "MPI_Bcast", .root = rank);
		audit_end(auditees[rank], true, now);
	}
	audit_take_notes(&audits[0], &notes);
	assert_false(judge_take(judge, (struct note_source){0}, notes.data, notes.size - 1));
	for (size_t at = 0; at < 4 * notes.size; at++) {
		const char flipped = (char)(1 << at % 4 * 2);

		notes.data[at / 4] ^= flipped;
		judge_take(judge, (struct note_source){0}, notes.data, notes.size);
		judge_look(judge, true, (struct alert_sink){.raise = keep_alert});
		notes.data[at / 4] ^= flipped;
	}
	audit_free(&audits[0]);
	judge_free(judge);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_member_that_differs_is_named_once),
		cmocka_unit_test(a_tie_blames_no_side_alone),
		cmocka_unit_test(what_follows_a_wrong_kind_is_not_reported),
		cmocka_unit_test(two_runs_under_one_id_are_not_compared),
		cmocka_unit_test(ranks_that_were_last_seen_in_mpi_init_have_skipped_nothing),
		cmocka_unit_test(a_skipped_collective_shows_at_the_end),
		cmocka_unit_test(legal_differences_are_no_mismatch),
		cmocka_unit_test(on_a_node_every_collective_is_compared),
		cmocka_unit_test(a_mismatch_is_raised_while_the_job_hangs),
		cmocka_unit_test(one_unreceived_message_among_many),
		cmocka_unit_test(a_persistent_collective_is_no_open_receive),
		cmocka_unit_test(too_many_open_envelopes_end_the_counting_and_say_so),
		cmocka_unit_test(a_message_is_not_unreceived_if_its_receive_may_have_been_missed),
		cmocka_unit_test(ranks_that_were_attached_are_not_compared),
		cmocka_unit_test(hang_is_told_of_the_unreceived),
		cmocka_unit_test(a_message_s_datatypes_must_agree),
		cmocka_unit_test(sends_before_receives_are_unsafe),
		cmocka_unit_test(safe_exchanges_are_not),
		cmocka_unit_test(leaks_and_errors_give_one_row_for_each_place),
		cmocka_unit_test(only_the_first_abort_is_a_fault),
		cmocka_unit_test(damaged_notes_do_no_harm),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
