/* The agent's writer against the daemon's drain, both as they ship, in one process. */
#include "agent/core/base/names.h"
#include "agent/core/runtime.h"
#include "agent/core/session/link.h"
#include "agent/core/wait.h"
#include "fs/daemon/ingest/process/records.h"
#include "fs/daemon/socket/server.h"
#include "lib/abi/hints.h"
#include "lib/base/roster.h"
#include "tests/unit/chance.h"
#include "tests/unit/inner_daemon.h"
#include "tests/unit/same_event.h"

#define EVENTS 20000
#define STEP_NS 10

static struct name_pool names;
static struct process_info processes[MADE_PROCESSES];
static struct session *session;
static struct event emitted[EVENTS];
static size_t emitted_count;
static struct store_cursor checked_to;

/* Its time gives its number. */
static void emit_one(void)
{
	struct agent_thread *thread = agent_thread();
	struct event *event = &emitted[emitted_count];
	int64_t fields[EVENT_MAX_FIELDS];

	do
		*event = any_event(processes, &names);
	while (!is_agents_type(event->type) || event->type == EVENT_LOST);
	event->site = event->function = NULL;
	if (member_field(event->type) >= 0)
		event->field[event->type == EVENT_COLL ? COLL_COMM : MESSAGE_COMM].integer &=
			(int64_t)HINTED_COMM_MASK;
	event->ts = STEP_NS * (int64_t)emitted_count++;

	const enum event_type form = below(2) ? event->type : long_form(event->type);

	for (unsigned i = 0; i < event_field_count(event->type); i++) {
		const enum field_kind kind = event_schemas[event->type].fields[i].kind;

		if (i >= record_field_count(form) || kind == FIELD_DURATION) /* that is in ticks */
			event->field[i].integer = 0;
		fields[i] = kind == FIELD_TEXT ? agent_name(event->field[i].text->text)
					       : event->field[i].integer;
	}

	const uint64_t start = (uint64_t)(session->epoch.monotonic_ns + event->ts);

	agent_emit_as(thread, (uint32_t)event->tid, form, event->api, event->flags | RECORD_IN_NS,
		      agent_name(event->name->text), start, start + (uint64_t)event->dur, fields);
}

struct books {
	uint64_t recorded, lost, next;
};

static void enter(struct books *books, const struct event *found)
{
	if (found->type == EVENT_LOST)
		books->lost += (uint64_t)found->field[LOST_COUNT].integer;
	if (found->type == EVENT_LOST || !is_agents_type(found->type) || found->process->rank < 0)
		return;

	const uint64_t number = (uint64_t)found->ts / STEP_NS;

	assert_in_range(number, books->next, emitted_count - 1);
	assert_same_content(found, &emitted[number]);
	assert_int_equal(found->dur, emitted[number].dur);
	/* Each gap has been told by the time that the next event comes. */
	assert_true(books->recorded + books->lost >= number);
	books->recorded++;
	books->next = number + 1;
}

/* Checks what has been emitted since the last time, and returns how much of it was lost. */
static uint64_t balance(void)
{
	struct block_decoder decoder = {0};
	struct store_snapshot snapshot;
	struct store_reader reader;
	struct books books = {0};
	struct event found;
	uint64_t missing;

	link_flush();
	collector_sync(session->collector);
	store_snapshot(session->store, 0, SIZE_MAX, &snapshot);
	store_reader_open(&reader, &snapshot, checked_to);
	while (store_read(&reader, &missing) == STORE_BLOCK) {
		assert_int_equal(block_open(&decoder, &reader.header, reader.payload.data), 0);
		while (block_next_event(&decoder, &found) > 0)
			enter(&books, &found);
	}
	checked_to = reader.cursor;
	store_reader_close(&reader);
	store_snapshot_free(&snapshot);
	block_decoder_free(&decoder);
	assert_int_equal(books.recorded + books.lost, emitted_count);
	emitted_count = 0;
	return books.lost;
}

/* Holding the session's lock is what a paused daemon looks like to the ring. */
static void emit_undrained(uint64_t count)
{
	pthread_mutex_lock(&session->lock);
	while (count-- && emitted_count < EVENTS)
		emit_one();
	pthread_mutex_unlock(&session->lock);
}

TEST(bursts_that_fit_come_through_at_every_offset_of_the_smallest_ring)
{
	const uint64_t most = RING_BYTES_MIN / sizeof(uint64_t) / RECORD_MAX_WORDS;

	command(session, "buffer 4K\noverflow drop");
	while (emitted_count < EVENTS) {
		emit_undrained(1 + below(most));
		link_flush();
		collector_sync(session->collector);
	}
	assert_int_equal(balance(), 0);
}

TEST(recorded_and_lost_add_up_as_tiny_rings_overflow_and_are_swapped)
{
	command(session, "buffer 4K\noverflow drop");
	while (emitted_count < EVENTS) {
		emit_undrained(any_magnitude(10));
		if (!below(8))
			command(session, ONE_OF("buffer 4K", "buffer 8K", "buffer 16K"));
		if (below(2))
			collector_sync(session->collector);
	}
	assert_in_range(balance(), 1, EVENTS - 1);
}

TEST(a_blocking_ring_loses_nothing)
{
	command(session, "buffer 4K\noverflow block");
	while (emitted_count < EVENTS)
		emit_one();
	assert_int_equal(balance(), 0);
}

TEST(text_that_changes_at_one_address_gets_its_own_name)
{
	const char *const texts[] = {"a",	  "ab",	       "a",	  "12345678",
				     "123456789", "12345678x", "1234567", ""};
	char buffer[16];

	for (size_t i = 0; i < 2 * COUNT_OF(texts); i++) {
		snprintf(buffer, sizeof(buffer), "%s", texts[i / 2]);
		assert_string_equal(agent_name_text(agent_name_cached(buffer)), buffer);
	}
	assert_int_equal(agent_name_cached(NULL), NAME_NONE);
}

static void *serve(void *unused)
{
	server_run();
	return unused;
}

/* The `members` that the daemon would find for the ranks `first`, `first + step`, and so on. */
static const char *members_text(int32_t first, int32_t step, uint32_t size, bool is_shuffled)
{
	int32_t *members = must_calloc(size, sizeof(*members));

	for (uint32_t i = 0; i < size; i++)
		members[i] = first + step * (int32_t)i;
	for (uint32_t i = 0; is_shuffled && i < size; i++) {
		const uint64_t other = below(size);
		const int32_t moved = members[other];

		members[other] = members[i];
		members[i] = moved;
	}
	assert_non_null(agent_thread());

	struct shared_comm *comm = agent_comm_open(
		&(struct comm_facts){.api = API_MPI, .id = 1, .members = members, .size = size});

	free(members);
	return agent_name_text(comm->members);
}

TEST(regular_members_take_a_few_bytes_however_many_they_are)
{
	assert_string_equal(members_text(0, 1, 100000, false), "0-99999");
	assert_string_equal(members_text(3, 8, 100000, false), "3-799995:8");
	assert_string_equal(members_text(99999, -1, 100000, false), "99999-0");
	assert_string_equal(members_text(4, -2, 2, false), "4,2");
	assert_string_equal(members_text(0, 1, 100000, true), "");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(bursts_that_fit_come_through_at_every_offset_of_the_smallest_ring),
		cmocka_unit_test(recorded_and_lost_add_up_as_tiny_rings_overflow_and_are_swapped),
		cmocka_unit_test(a_blocking_ring_loses_nothing),
		cmocka_unit_test(text_that_changes_at_one_address_gets_its_own_name),
		cmocka_unit_test(regular_members_take_a_few_bytes_however_many_they_are),
	};
	struct daemon_place *place = &this_daemon.place;
	struct failure why;

	seed_chance();
	make_processes(processes, &names);
	start_inner_daemon();
	snprintf(place->socket, sizeof(place->socket), "%s/socket", scratch_folder());
	REQUIRE(!server_open(&why) && !daemon_spawn(serve, NULL));
	session = started_session("ring", geteuid());
	REQUIRE(!agent_join_attached(place->socket, session->name));
	return cmocka_run_group_tests(tests, NULL, NULL);
}
