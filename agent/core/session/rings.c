#include "agent/core/session/rings.h"

#include <inttypes.h>
#include <sys/param.h>

#include "agent/core/base/identity.h"
#include "agent/core/base/memory.h"
#include "agent/core/base/names.h"
#include "lib/abi/wire.h"

#define FITTED_BYTES_MIN (64 * KIB)
#define POPULATE_STEP_BYTES (128 * KIB)
#define POPULATE_AHEAD_BYTES (4 * MIB)
#define BUSY_RING_BYTES POPULATE_STEP_BYTES
#ifndef MADV_POPULATE_WRITE
#define MADV_POPULATE_WRITE 23 /* Linux 5.14; before it, the writer takes the faults */
#endif

enum request {
	REQUEST_NONE,
	REQUEST_OPEN,
	REQUEST_REFUSED,
};

struct stream {
	struct agent_ring *ring; /* published under RCU */
	_Atomic uint32_t request;
	uint32_t generation;
};

struct owned_ring {
	/* A cache line of its own, since its thread writes it at every event. */
	_Alignas(128) struct agent_ring writer;
	_Alignas(128) struct owned_ring *next;
	struct wire_ring description;
	struct descriptor memory;
	bool is_announced[HOLDERS];
	uint64_t populated; /* the bytes of its mapping that need no page fault */
	uint64_t written;   /* bytes, at the latest look */
};

struct agent_ring no_ring;
pthread_mutex_t rings_lock = PTHREAD_MUTEX_INITIALIZER;

static struct stream streams[LIMIT_THREADS];
static _Atomic uint32_t stream_count;
static _Atomic bool has_requests;
static struct owned_ring *rings; /* oldest first */
static const struct descriptor *sockets[HOLDERS];
static uint64_t capacity_wanted; /* by `buffer` */

struct agent_ring **rings_of_slot(uint32_t slot)
{
	if (!streams[slot].ring)
		rcu_assign_pointer(streams[slot].ring, &no_ring);
	if (slot >= stream_count)
		stream_count = slot + 1;
	return &streams[slot].ring;
}

void rings_request(struct agent_ring **published)
{
	struct stream *stream = caa_container_of(published, struct stream, ring);
	uint32_t none = REQUEST_NONE;
	sigset_t before;

	/* A request that was refused, or is still unanswered, costs later events no wait. */
	if (!atomic_compare_exchange_strong(&stream->request, &none, REQUEST_OPEN))
		return;
	has_requests = true;
	/* A signal handler's events would find no ring, so they wait too. */
	block_signals(&before);
	if (is_link_thread)
		rings_serve(false);
	else
		agent_ring_bell();
	await_change(&stream->request, REQUEST_OPEN, AGENT_PATIENCE_NS);
	restore_signals(&before);
}

static void free_ring(struct owned_ring *ring, bool is_forked)
{
	if (ring->writer.shared)
		munmap(ring->writer.shared, ring_mapping_bytes(ring->description.capacity));
	if (is_forked)
		descriptor_close_inherited(&ring->memory);
	else
		descriptor_close(&ring->memory);
	munmap(ring, sizeof(*ring));
}

static bool is_current(const struct owned_ring *ring)
{
	return streams[ring->description.thread].ring == &ring->writer;
}

/* The page has a quarter of the allowance, and a slot's ring a quarter of what is then left. */
static uint64_t room_for_ring(uint32_t slot)
{
	uint64_t left = memory_allowance() / 4 * 3;

	for (const struct owned_ring *ring = rings; ring; ring = ring->next)
		if (is_current(ring) && ring->description.thread != slot)
			left -= MIN(left, ring->description.capacity);
	return MAX(left / 4, FITTED_BYTES_MIN);
}

/* Returns 0 or -errno. */
static int map_ring(struct owned_ring *ring, uint64_t capacity)
{
	const size_t size = ring_mapping_bytes(capacity);
	int error = descriptor_keep(&ring->memory, wire_make_memory("gputrace-ring", size));

	if (error)
		return error;
	ring->description.capacity = capacity;
	ring->writer.mask = capacity / sizeof(uint64_t) - 1;
	ring->writer.shared = map_memory(NULL, size, PROT_READ | PROT_WRITE, ring->memory.fd, 0);
	if (ring->writer.shared)
		return 0;
	error = errno == EAGAIN ? -ENOLCK : -errno;
	descriptor_close(&ring->memory);
	return error;
}

/* Halves the ring until the process's limits allow it. */
static int map_fitted_ring(struct owned_ring *ring)
{
	const uint64_t room = room_for_ring(ring->description.thread);
	uint64_t capacity = capacity_wanted;
	int error, obstacle = 0;

	while ((error = capacity > room ? -ENOMEM : map_ring(ring, capacity)) &&
	       capacity > RING_BYTES_MIN) {
		obstacle = error;
		capacity /= 2;
	}
	if (!error && obstacle) {
		identity_add_apis(LIMITED_RINGS);
		agent_log("a ring has %" PRIu64 " KiB, which is less than `buffer`, because of %s",
			  capacity / KIB, limit_behind(-obstacle));
	}
	return error;
}

static bool give_ring(uint32_t slot)
{
	/* Mapped, as the link thread never calls malloc. */
	struct owned_ring *ring = map_sparse(sizeof(*ring)), **end = &rings;

	if (ring)
		*ring = (struct owned_ring){.description = {slot, streams[slot].generation + 1},
					    .memory.fd = -1};

	const int error = ring ? map_fitted_ring(ring) : -ENOMEM;

	if (error) {
		identity_add_apis(LIMITED_RINGS);
		agent_log("a ring cannot be made because of %s; a thread that has none counts its "
			  "events as lost",
			  limit_behind(-error));
		if (ring)
			free_ring(ring, false);
		return false;
	}
	streams[slot].generation++;
	pthread_mutex_lock(&rings_lock);
	while (*end)
		end = &(*end)->next;
	*end = ring;
	pthread_mutex_unlock(&rings_lock);
	/* A ring is sent before it is written, so that a SIGKILL cannot lose it. */
	rings_announce(HOLDER_KEEPER);
	rings_announce(HOLDER_DAEMON);
	agent_page->threads[slot].ring_generation = ring->description.generation;
	rcu_assign_pointer(streams[slot].ring, &ring->writer);
	return true;
}

static void resize(void)
{
	for (uint32_t slot = 0; slot < stream_count; slot++)
		if (streams[slot].generation && streams[slot].ring != &no_ring)
			give_ring(slot);
	urcu_bp_synchronize_rcu();
	for (struct owned_ring *ring = rings; ring; ring = ring->next)
		if (!is_current(ring))
			ring->writer.shared->retired = true;
}

/* A retired ring is kept until it is drained, in case a new daemon needs it. */
static void free_drained(void)
{
	for (struct owned_ring **link = &rings, *ring; (ring = *link);) {
		if (is_current(ring) || ring->writer.shared->tail != ring->writer.shared->head) {
			link = &ring->next;
			continue;
		}
		pthread_mutex_lock(&rings_lock);
		*link = ring->next;
		pthread_mutex_unlock(&rings_lock);
		free_ring(ring, false);
	}
}

static void answer_requests(void)
{
	for (uint32_t slot = 0; slot < stream_count; slot++) {
		struct stream *stream = &streams[slot];

		if (stream->request == REQUEST_NONE)
			continue;
		stream->request = stream->ring != &no_ring || give_ring(slot) ? REQUEST_NONE
									      : REQUEST_REFUSED;
		futex_wake(&stream->request);
	}
}

void rings_serve(bool is_check_due)
{
	uint64_t capacity = agent_control->ring_bytes;

	if (capacity < RING_BYTES_MIN || capacity > RING_BYTES_MAX || (capacity & (capacity - 1)))
		capacity = RING_BYTES_DEFAULT;
	if (capacity != capacity_wanted) {
		capacity_wanted = capacity;
		if (rings)
			resize();
	}
	if (atomic_exchange(&has_requests, false) || is_check_due)
		answer_requests();
	if (is_check_due)
		free_drained();
}

void rings_populate(void)
{
	for (struct owned_ring *ring = rings; ring; ring = ring->next) {
		const uint64_t written = ring->writer.shared->head * sizeof(uint64_t);
		const uint64_t capacity = ring->description.capacity;
		/* Twice what the last period took, so that a slow writer pays for no spare memory.
		 */
		const uint64_t ahead = MIN(2 * (written - ring->written), POPULATE_AHEAD_BYTES);

		ring->written = written;
		if (written < BUSY_RING_BYTES)
			continue;
		if (ring->populated < written)
			ring->populated = written / POPULATE_STEP_BYTES * POPULATE_STEP_BYTES;
		/* In steps, since each holds up the program's own calls to mmap. */
		for (; ring->populated < capacity && ring->populated < written + ahead;
		     ring->populated += POPULATE_STEP_BYTES)
			madvise((char *)ring->writer.shared + ring->populated, POPULATE_STEP_BYTES,
				MADV_POPULATE_WRITE);
	}
}

int rings_announce(enum ring_holder holder)
{
	for (struct owned_ring *ring = rings; ring && sockets[holder]; ring = ring->next) {
		if (ring->is_announced[holder])
			continue;

		/* If the program has closed its descriptor, the daemon may still have it mapped. */
		const int error =
			wire_send(descriptor_use(sockets[holder]), WIRE_RING, 0, &ring->description,
				  sizeof(ring->description), descriptor_use(&ring->memory));

		if (error)
			return error;
		ring->is_announced[holder] = true;
	}
	return 0;
}

void rings_announce_to(enum ring_holder holder, const struct descriptor *socket)
{
	sockets[holder] = socket;
	for (struct owned_ring *ring = rings; ring; ring = ring->next)
		ring->is_announced[holder] = false;
}

static void clear_streams(void)
{
	for (uint32_t slot = 0; slot < stream_count; slot++) {
		rcu_assign_pointer(streams[slot].ring, &no_ring);
		streams[slot].generation = 0;
		if (atomic_exchange(&streams[slot].request, REQUEST_NONE) == REQUEST_OPEN)
			futex_wake(&streams[slot].request);
	}
}

void rings_free(bool is_forked)
{
	clear_streams();
	if (rings && !is_forked)
		urcu_bp_synchronize_rcu();
	while (rings) {
		struct owned_ring *ring = rings;

		rings = ring->next;
		free_ring(ring, is_forked);
	}
}
