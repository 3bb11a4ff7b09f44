/* The daemon's side of gputrace-keeper, which holds the memory of processes across restarts. */
#pragma once

#include "lib/abi/wire.h"

/* Starts it unless it runs. Without it, only a process that ends with no daemon is the worse. */
void keeper_start(void);

struct kept {
	int socket, page; /* the agent's connection, which tells who it was and how it ended */
	int64_t ended_ns; /* CLOCK_MONOTONIC, or 0 */
	struct wire_hello hello;
	struct kept_ring {
		struct wire_ring description;
		int fd;
	} * rings;
	size_t ring_count;
};

enum keeping {
	KEPT_NOTHING,
	KEPT_RUNNING, /* only unless `even_if_running` */
	KEPT_WHOLE,   /* and the caller frees `kept` */
};
enum keeping keeper_fetch(struct wire_process process, bool even_if_running, struct kept *kept);
void kept_free(struct kept *kept);

/* Once the process's end is in the store. */
void keeper_forget(struct wire_process process);
