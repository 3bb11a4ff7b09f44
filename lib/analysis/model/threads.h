/*
 * Which of a process's threads share a lane. No event joins one thread to another, so those that
 * only take turns with the main thread, as PyTorch's backward pass does, are laid into its lane.
 */
#pragma once

#include "lib/analysis/capture/capture.h"

/* The records of one lane, which it owns. */
struct strand {
	struct track calls, ranges;
	bool is_main;
};

struct strands {
	struct strand *items; /* the main one first */
	size_t count;
	bool holds_queues; /* no launches were recorded, so the devices' work is in the main one */
};

/* It takes the records from their tracks. Threads that only watch or poll are left out. */
void strands_find(struct strands *strands, const struct capture *capture,
		  const struct captured_process *process);
void strands_free(struct strands *strands);
