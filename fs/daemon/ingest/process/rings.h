/* Mapping a process's rings, at its user's charge. */
#pragma once

#include "fs/daemon/ingest/process/process.h"
#include "lib/abi/wire.h"
#include "lib/base/failure.h"

/* Returns 0, or -errno with the reason. The descriptor stays the caller's. */
int process_add_ring(struct process *process, const struct wire_ring *description, int fd,
		     struct failure *why);

void process_free_oldest_ring(const struct process *process, struct stream *stream);

/* Whether so much waits in it, beyond the words `taken`, that the drain must not be put off. */
static inline bool ring_is_filling(const struct shared_ring *ring, uint64_t taken,
				   uint64_t capacity)
{
	return ring->head - taken > capacity / sizeof(uint64_t) / 3;
}
