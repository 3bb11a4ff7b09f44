/* Agents and daemons, as the keeper sees them. Once all are forgotten, it must hold nothing. */
#include <sys/param.h>
#include <sys/socket.h>
#include <unistd.h>

#include "fs/keeper/deposits.h"
#include "tests/fuzz/fuzz.h"

#define CALLERS 4 /* and as many keys and threads */
#define STEPS_MAX 60

/* Each is followed by a caller, a number and counted bytes. */
enum step {
	STEP_HELLO,
	STEP_RING,    /* the bytes are the start of its memory */
	STEP_MESSAGE, /* of that kind */
	STEP_HANG_UP,
	STEP_FETCH,
	STEP_FORGET,
	STEP_LISTEN,
	STEP_COUNT
};

static char *path;

void fuzz_set_up(void)
{
	struct buffer seed = {0};

	path = must_format("%s/keeper", scratch_folder());
	REQUIRE(deposits_open(wire_listen(path)) >= 0);
	for (enum step step = 0; step < STEP_COUNT; step++) {
		buffer_append(&seed, (uint8_t[]){(uint8_t)step, 0, WIRE_RING, 0}, 4);
		buffer_append(&seed, (uint8_t[]){STEP_LISTEN, 0, 0, 0}, 4);
	}
	add_seed(&seed);
}

static void send_with_memory(int socket, enum wire_kind kind, const void *payload, size_t size,
			     struct reader content)
{
	const int memory = wire_make_memory("fuzz", 4 * KIB);

	write_all(memory, content.at, MIN(reader_left(&content), 4 * KIB));
	wire_send(socket, kind, 0, payload, size, memory);
	close(memory);
}

static void fetch(const struct wire_process *process, bool even_if_running)
{
	int ends[2];

	REQUIRE(!socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK, 0, ends));
	REQUIRE(!deposits_hand_over(ends[0], process, even_if_running));
	close(ends[0]);
	close(ends[1]);
}

static void take_step(int *socket, enum step step, uint32_t number, struct reader bytes)
{
	const struct wire_process process = {number % CALLERS, getpid()};
	const struct wire_hello hello = {.key = process.key};
	const struct wire_ring ring = {number % CALLERS, number, RING_BYTES_MIN};

	if (*socket < 0)
		*socket = wire_connect(path, false);
	if (step == STEP_HELLO) {
		send_with_memory(*socket, WIRE_HELLO, &hello, sizeof(hello), bytes);
	} else if (step == STEP_RING) {
		send_with_memory(*socket, WIRE_RING, &ring, sizeof(ring), bytes);
	} else if (step == STEP_MESSAGE) {
		wire_send(*socket, (uint8_t)number, 0, bytes.at, reader_left(&bytes), -1);
	} else if (step == STEP_HANG_UP) {
		close(*socket);
		*socket = -1;
	} else if (step == STEP_FETCH) {
		fetch(&process, reader_left(&bytes));
	} else if (step == STEP_FORGET) {
		deposits_forget(&process);
	} else {
		close(deposits_listen());
	}
}

static size_t count_descriptors(void)
{
	struct listing open;

	REQUIRE(!list_folder(AT_FDCWD, "/proc/self/fd", &open));

	const size_t count = open.count;

	listing_free(&open);
	return count;
}

void fuzz_one(struct reader in)
{
	const size_t before = count_descriptors();
	int sockets[CALLERS] = {-1, -1, -1, -1};

	for (int i = 0; i < STEPS_MAX && reader_left(&in); i++) {
		const enum step step = get_number(&in) % STEP_COUNT;
		int *socket = &sockets[get_number(&in) % CALLERS];
		const uint32_t number = (uint32_t)get_number(&in);

		take_step(socket, step, number, get_bytes(&in));
	}
	for (size_t i = 0; i < CALLERS; i++)
		close(sockets[i]);
	/* A refused message ends a caller's turn. */
	for (int turn = 0; turn <= STEPS_MAX && (!turn || deposits_expire()); turn++) {
		close(deposits_listen());
		for (uint64_t key = 0; key < CALLERS; key++)
			deposits_forget(&(struct wire_process){key, getpid()});
	}
	REQUIRE(!deposits_expire() && count_descriptors() == before);
}
