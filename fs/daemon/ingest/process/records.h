/* A ring's records as events. What is checked in them follows from the schema. */
#pragma once

#include "fs/daemon/ingest/process/process.h"
#include "lib/store/block_encode.h"
#include "lib/totals/summary.h"

/* The types that only the daemon makes would let a program forge its own state. */
static inline bool is_agents_type(unsigned type)
{
	return type < EVENT_TYPE_COUNT && type != EVENT_PROCESS && type != EVENT_CONTROL &&
	       type != EVENT_SAMPLE && type != EVENT_DEVICE && type != EVENT_RUNQUEUE;
}

/*
 * Copies and checks the record at ring->taken, and moves that past it. False if it is none.
 * `spelling` is empty, and gets a label's text as by process_label.
 */
bool record_read(struct process *process, struct mapped_ring *ring, uint64_t head,
		 struct event *event, struct buffer *spelling);

/*
 * Does the same for a run of records of the frequent types, and adds each to the block and the
 * totals in the same pass, which is nearly all of the daemon's work. False if there is no such run.
 */
bool records_take(struct process *process, struct mapped_ring *ring, uint64_t head,
		  struct block_encoder *encoder, struct summary *summary);

/* How many events its rings hold that have not been taken. */
uint64_t stream_waiting_events(const struct stream *stream);
