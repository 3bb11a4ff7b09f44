/*
 * An agent, as the daemon sees it: the input is a run of steps that write to its page and its
 * rings, or send messages. Whatever they do, the store stays whole and each file readable.
 */
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include "fs/daemon/ingest/admit.h"
#include "fs/daemon/ingest/process/process.h"
#include "fs/daemon/session/quota.h"
#include "tests/fuzz/every_file.h"
#include "tests/unit/inner_daemon.h"

#define RINGS 2
#define RING_MAPPING ring_mapping_bytes(RING_BYTES_MIN)
#define STEPS_MAX 40

/* Each is followed by a number and counted bytes. */
enum step {
	STEP_PAGE, /* the number is an offset in each of these */
	STEP_COMM,
	STEP_THREAD,
	STEP_NAMES,
	STEP_RING,
	STEP_RECORD,  /* appends to the ring with that number */
	STEP_MESSAGE, /* of that kind, with one of the rings */
	STEP_DRAIN,
	STEP_COUNT
};

struct agent {
	struct session *session;
	int socket, ring_fds[RINGS];
	struct page *page;
	struct shared_ring *rings[RINGS];
};

static void put_step(struct buffer *seed, enum step step, size_t number, const void *bytes,
		     size_t size)
{
	put_number(seed, step);
	put_number(seed, number);
	put_bytes(seed, bytes, size);
}

static void put_seed(struct buffer *seed, enum event_type type)
{
	const struct {
		struct name_entry entry;
		char text[4];
	} names[] = {{{NAME_DEFINITION, 4}, "0-1"}, {{NAME_NOTE, 3}, "hi"}};
	const struct page_status status = {.world_size = 2,
					   .flags = STATUS_MPI_STARTED,
					   .threads_used = 1,
					   .comms_used = 1,
					   .name_log_bytes = sizeof(names),
					   .lost = 1};
	const struct shared_comm comm = {API_MPI, NAME_FIRST, .size = 2, .entered = 1};
	const struct shared_thread thread = {.tid = 1,
					     .range_depth = 1,
					     .fold_count = 1,
					     .lost = 2,
					     .wait = {1,
						      WAIT_IN_CALL,
						      API_MPI,
						      NAME_FIRST,
						      1,
						      5,
						      0,
						      {{type % 4, NAME_FIRST, .peer = 1}}},
					     .folds = {{1, 2, 1, 3, NAME_FIRST, API_MPI}},
					     .ranges = {{1, NAME_FIRST, API_USER, 0}}};
	const uint64_t record[RECORD_MAX_WORDS] = {record_header(type, API_MPI, 0, NAME_FIRST, 1),
						   7, 9};

	put_step(seed, STEP_NAMES, 0, names, sizeof(names));
	put_step(seed, STEP_PAGE, offsetof(struct page, status), &status, sizeof(status));
	put_step(seed, STEP_COMM, 0, &comm, sizeof(comm));
	put_step(seed, STEP_THREAD, 0, &thread, offsetof(struct shared_thread, wait.targets[1]));
	put_step(seed, STEP_THREAD, offsetof(struct shared_thread, folds), thread.folds,
		 sizeof(*thread.folds));
	put_step(seed, STEP_THREAD, offsetof(struct shared_thread, ranges), thread.ranges,
		 sizeof(*thread.ranges));
	for (uint32_t i = 0; i < RINGS; i++) {
		put_step(seed, STEP_MESSAGE, WIRE_RING,
			 &(struct wire_ring){0, i + 1, RING_BYTES_MIN}, sizeof(struct wire_ring));
		put_step(seed, STEP_RECORD, i, record, record_words(type) * sizeof(*record));
		put_step(seed, STEP_DRAIN, 0, "", 0);
	}
}

void fuzz_set_up(void)
{
	start_inner_daemon();
	for (enum event_type type = 0; type < EVENT_TYPE_COUNT; type++) {
		struct buffer seed = {0};

		put_seed(&seed, type);
		add_seed(&seed);
	}
}

static void *make_memory(size_t size, int *fd)
{
	*fd = wire_make_memory("fuzz", size);

	void *memory = map_shared_memory(*fd, size, NULL);

	REQUIRE(memory);
	return memory;
}

/* Its pid is 0, so the daemon looks at no real process. */
static struct agent join(void)
{
	struct agent agent = {.session = started_session("s", 0)};
	const struct wire_hello hello = {.key = 1, .session = "s", .host = "\033", .command = "c"};
	struct failure why;
	int ends[2], page_fd;

	agent.page = make_memory(sizeof(*agent.page), &page_fd);
	for (size_t i = 0; i < RINGS; i++)
		agent.rings[i] = make_memory(RING_MAPPING, &agent.ring_fds[i]);
	REQUIRE(!socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK, 0, ends));
	REQUIRE(!quota_take(0, QUOTA_CONNECTIONS, 1, &why));
	REQUIRE(!admit_process(
		agent.session,
		&(struct applicant){ends[1], &(struct caller){0}, &hello, page_fd, 0},
		&(struct failure){0}));
	close(page_fd);
	agent.socket = ends[0];
	return agent;
}

static void write_within(void *area, size_t size, uint64_t offset, struct reader bytes)
{
	const size_t room = size - offset % size;

	memcpy((char *)area + offset % size, bytes.at,
	       reader_left(&bytes) < room ? reader_left(&bytes) : room);
}

static void take_step(const struct agent *agent, enum step step, uint64_t number,
		      struct reader bytes)
{
	struct page *page = agent->page;
	struct shared_ring *ring = agent->rings[number % RINGS];

	if (step == STEP_PAGE) {
		write_within(page, offsetof(struct page, comms), number, bytes);
	} else if (step == STEP_COMM) {
		write_within(page->comms, 2 * sizeof(*page->comms), number, bytes);
	} else if (step == STEP_THREAD) {
		write_within(page->threads, 2 * sizeof(*page->threads), number, bytes);
	} else if (step == STEP_NAMES) {
		write_within(page->name_log, 4 * KIB, number, bytes);
	} else if (step == STEP_RING) {
		write_within(ring, RING_MAPPING, number / RINGS, bytes);
	} else if (step == STEP_RECORD) {
		write_within(ring->words, RING_BYTES_MIN, ring->head * sizeof(uint64_t), bytes);
		ring->head += reader_left(&bytes) / sizeof(uint64_t);
	} else if (step == STEP_MESSAGE) {
		const size_t by_generation = reader_left(&bytes) > 4 ? bytes.at[4] + 1U : 0;

		wire_send(agent->socket, (uint8_t)number, 0, bytes.at, reader_left(&bytes),
			  agent->ring_fds[by_generation % RINGS]);
	} else {
		collector_sync(agent->session->collector);
	}
}

void fuzz_one(struct reader in)
{
	const struct agent agent = join();
	struct live_state live = {0};

	for (int i = 0; i < STEPS_MAX && reader_left(&in); i++) {
		const enum step step = get_number(&in) % STEP_COUNT;
		const uint64_t number = get_number(&in);

		take_step(&agent, step, number, get_bytes(&in));
	}
	collector_live(agent.session->collector, &live);
	check_live_views(&live);
	live_free(&live);
	close(agent.socket);
	collector_sync(agent.session->collector);
	check_every_file(agent.session);
	REQUIRE(!store_totals(agent.session->store).damaged_events);
	session_release(agent.session);
	remove_sessions();
	munmap(agent.page, sizeof(*agent.page));
	for (size_t i = 0; i < RINGS; i++) {
		munmap(agent.rings[i], RING_MAPPING);
		close(agent.ring_fds[i]);
	}
}
