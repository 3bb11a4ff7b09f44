/* Finding a program's tight loop in its ring, and following it. */
#pragma once

#include "fs/daemon/ingest/process/records.h"
#include "lib/store/event_loop.h"

#define LOOP_BATCH 512

/* Its events and headers are those of the batch that it was found in. */
struct ring_loop {
	struct event_loop found;
	const uint64_t *headers;
	uint64_t round_words;
	struct event_time times[LOOP_BATCH];
};

/* Whether the batch ends in two equal rounds. */
bool loop_find(struct ring_loop *loop, const struct record_batch *batch);

/*
 * Fills `found` with the whole rounds that follow from ring->taken towards `head`, and moves
 * ring->taken past them. False if there is none.
 */
bool loop_follow(struct ring_loop *loop, const struct process *process, struct mapped_ring *ring,
		 uint64_t head);
