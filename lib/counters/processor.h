/* The processor's counters and the kernel's, by the names that `perf list` gives them. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "lib/base/failure.h"

struct processor_counter {
	char name[96]; /* in its usual letter case */
	uint32_t type;
	uint64_t config[3];
	bool is_user_only;  /* it leaves out what the kernel does for the process */
	bool is_all_kernel; /* so that would leave nothing */
};

/* Returns 0, or -EINVAL with the reason. */
int processor_counter_find(struct processor_counter *counter, const char *name,
			   struct failure *why);

/* Each name that is known here, whether or not it can be counted. */
void processor_counters_list(void (*visit)(const char *name, bool is_hardware, void *context),
			     void *context);

/*
 * Counts for a thread of this user's, or with a `tid` of 0 the calling one, and for the threads
 * that it starts. It gives the user no more than the kernel would, apart from what /proc shows
 * anyway. Returns a descriptor, or -errno with the reason.
 */
int processor_counter_open(const struct processor_counter *counter, pid_t tid, uid_t user,
			   struct failure *why);

/* Whether that works for the name: 0, or -errno with the reason. */
int processor_counter_try(const char *name, uid_t user, struct failure *why);

/* What a descriptor reads as. With more counters than the processor has, each runs only in turn. */
struct processor_count {
	uint64_t value, enabled_ns, running_ns;
};
