/* A ring's records as events. */
#pragma once

#include "fs/daemon/ingest/process/process.h"

/* Few enough to stay in the first-level cache until they are encoded and counted. */
#define RECORD_BATCH 64

struct record_batch {
	size_t count;
	struct event events[RECORD_BATCH];
};

/* The types that only the daemon makes would let a program forge its own state. */
static inline bool is_agents_type(unsigned type)
{
	return type < EVENT_TYPE_COUNT && type != EVENT_PROCESS && type != EVENT_CONTROL;
}

/*
 * Copies and checks the records from ring->taken towards `head`, and moves ring->taken past them.
 * A `lost` record comes last in its batch. False if the first is no record.
 */
bool records_read(struct process *process, struct mapped_ring *ring, uint64_t head,
		  struct record_batch *batch);
