/*
 * A running thread's registers and stack, without stopping it: the kernel copies them in a timer
 * interrupt, once for each time that it is asked. The thread gets no signal.
 */
#pragma once

#include "fs/inspect/stacks/unwind.h"

/* Zeroed, it is closed. */
struct probe {
	struct perf_event_mmap_page *ring;
	int fd;	       /* it polls as readable once there is a shot */
	bool is_armed; /* a shot has been asked for, and not taken */
};

struct shot {
	struct machine_state state;
	struct stack_copy copy; /* holds until the next probe_take or probe_arm */
};

/* Returns 0 or -errno. */
int probe_open(struct probe *probe, pid_t tid);
void probe_close(struct probe *probe);

/* Asks for a shot from the next moments that the thread runs, unless one is to come. */
void probe_arm(struct probe *probe);

bool probe_has_shot(const struct probe *probe);

/* False if none has come yet. */
bool probe_take(struct probe *probe, struct shot *shot);
