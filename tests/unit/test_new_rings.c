/* What the drain can tell of an agent's new rings while it waits for a site, and cannot listen. */
#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include "fs/daemon/ingest/process/socket.h"
#include "tests/unit/unit.h"

#define RING_WORDS (RING_BYTES_MIN / sizeof(uint64_t))

static struct process process;
static int agent;

static void connect_agent(void)
{
	int ends[2];

	assert_int_equal(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK, 0, ends), 0);
	agent = ends[0];
	process.socket = ends[1];
}

static struct shared_ring *announce(uint32_t thread, int seals)
{
	const struct wire_ring ring = {thread, 1, RING_BYTES_MIN};
	const size_t bytes = ring_mapping_bytes(ring.capacity);
	const int fd = memfd_create("ring", MFD_ALLOW_SEALING);

	assert_int_equal(ftruncate(fd, (off_t)bytes) | fcntl(fd, F_ADD_SEALS, seals), 0);
	assert_int_equal(wire_send(agent, WIRE_RING, 0, &ring, sizeof(ring), fd), 0);

	struct shared_ring *shared = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);

	close(fd);
	return shared;
}

TEST(only_a_ring_that_fills_is_a_reason_to_go_on)
{
	connect_agent();
	assert_false(process_announces_filling_ring(&process));
	announce(0, F_SEAL_SHRINK)->head = 1;
	wire_send(agent, WIRE_START, 0, NULL, 0, -1);

	struct shared_ring *last = announce(7, F_SEAL_SHRINK);

	last->head = RING_WORDS / 4;
	assert_false(process_announces_filling_ring(&process));
	last->head = RING_WORDS / 2;
	assert_true(process_announces_filling_ring(&process));
}

TEST(one_that_cannot_be_read_may_be_filling)
{
	connect_agent();
	announce(0, 0);
	assert_true(process_announces_filling_ring(&process));
}

TEST(the_messages_stay_in_their_order_with_their_files)
{
	struct wire_header header;
	struct wire_ring ring;
	int fd;

	connect_agent();
	for (uint32_t thread = 0; thread < 3; thread++)
		announce(thread, F_SEAL_SHRINK);
	close(agent);
	for (uint32_t thread = 0; thread < 3; thread++) {
		assert_false(process_announces_filling_ring(&process));
		assert_int_equal(wire_receive(process.socket, &header, &ring, sizeof(ring), &fd),
				 sizeof(ring));
		assert_int_equal(ring.thread, thread);
		assert_int_equal(close(fd), 0);
	}
	assert_int_equal(wire_receive(process.socket, &header, &ring, sizeof(ring), &fd), -EPIPE);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(only_a_ring_that_fills_is_a_reason_to_go_on),
		cmocka_unit_test(one_that_cannot_be_read_may_be_filling),
		cmocka_unit_test(the_messages_stay_in_their_order_with_their_files),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
