#include "fs/daemon/ingest/process/rings.h"

#include <errno.h>
#include <sys/mman.h>

#include "fs/daemon/session/quota.h"
#include "lib/base/memory.h"

static int charge_ring(uid_t user, uint64_t capacity, struct failure *why)
{
	if (quota_take(user, QUOTA_MAPPINGS, 1, why))
		return -EDQUOT;
	if (!quota_take(user, QUOTA_RING_BYTES, capacity, why))
		return 0;
	quota_return(user, QUOTA_MAPPINGS, 1);
	return -EDQUOT;
}

static void refund_ring(uid_t user, uint64_t capacity)
{
	quota_return(user, QUOTA_MAPPINGS, 1);
	quota_return(user, QUOTA_RING_BYTES, capacity);
}

void process_free_oldest_ring(const struct process *process, struct stream *stream)
{
	struct mapped_ring *ring = stream->rings;

	stream->rings = ring->newer;
	munmap(ring->shared, ring_mapping_bytes(ring->capacity));
	refund_ring(process->caller.uid, ring->capacity);
	free(ring);
}

/* The store can be one block ahead of the tail, if a daemon was killed between the two. */
static uint64_t resume_point(const struct mapped_ring *ring, struct stream_position stored)
{
	const uint64_t tail = ring->shared->tail;

	if (ring->generation < stored.generation)
		return ring->shared->head;
	return ring->generation == stored.generation && stored.words > tail ? stored.words : tail;
}

int process_add_ring(struct process *process, const struct wire_ring *description, int fd,
		     struct failure *why)
{
	const uint64_t capacity = description->capacity;

	if (description->thread >= LIMIT_THREADS || capacity < RING_BYTES_MIN ||
	    capacity > RING_BYTES_MAX || (capacity & (capacity - 1)))
		return FAIL(why, EINVAL, "it described a ring that cannot be");

	struct stream *stream = process_stream(process, description->thread);
	struct mapped_ring **end = &stream->rings;

	if (description->generation <= stream->last_generation)
		return 0;
	if (charge_ring(process->caller.uid, capacity, why))
		return -EDQUOT;

	struct shared_ring *shared = map_shared_memory(fd, ring_mapping_bytes(capacity), NULL);

	if (!shared) {
		refund_ring(process->caller.uid, capacity);
		return FAIL(why, EBADF, "one of its rings could not be mapped");
	}
	while (*end)
		end = &(*end)->newer;
	*end = must_calloc(1, sizeof(**end));
	**end = (struct mapped_ring){shared, capacity, description->generation, 0, NULL};
	(*end)->taken = resume_point(*end, stream->resumed);
	shared->tail = (*end)->taken;
	stream->last_generation = description->generation;
	return 0;
}
