/*
 * A running thread's registers and stack, without stopping it: the kernel copies them in a timer
 * interrupt. The thread gets no signal.
 */
#pragma once

#include "fs/inspect/stacks/unwind.h"
#include "lib/abi/limits.h"

/* Zeroed, it is closed. */
struct probe {
	struct perf_event_mmap_page *ring;
	size_t ring_bytes;
	uint64_t taken; /* how far the ring has been read */
	int fd;		/* it polls as readable once there is a shot */
	bool is_armed;	/* a shot has been asked for, and not taken */
};

struct shot {
	int64_t time_ns; /* CLOCK_MONOTONIC */
	struct machine_state state;
	struct stack_copy copy; /* holds until the next probe_take or probe_arm */
};

/* For single shots. Returns 0 or -errno. */
int probe_open(struct probe *probe, pid_t tid);

/* Asks for a shot from the next moments that the thread runs, unless one is to come. */
void probe_arm(struct probe *probe);

#define STREAM_SHOTS 10
#define STREAM_STACK_BYTES_MAX (48 * KIB)

/* For a shot each time that it has run for `period_ns`. It holds at least STREAM_SHOTS of them. */
int probe_open_stream(struct probe *probe, pid_t tid, int64_t period_ns, size_t stack_bytes);

void probe_close(struct probe *probe);
bool probe_has_shot(const struct probe *probe);

/* Gives the oldest. False if there is none. */
bool probe_take(struct probe *probe, struct shot *shot);
