/* What the daemon and gputrace-inspect say to each other about stacks, as a channel's frames. */
#pragma once

#include "lib/base/varint.h"
#include "lib/stacks/stacks.h"

#define STACKS_MODE "stacks"
#define SAMPLE_MODE "sample"

enum stacks_message {
	STACKS_ORDER,	/* from the daemon. `peer` numbers it. */
	STACKS_READING, /* it now reads the process at index `peer`, which may block it */
	STACKS_READ,	/* the stacks of that process and its helpers, as a set */
	STACKS_DENIED,	/* the same, where the kernel would not let it read the process */
	STACKS_SAMPLES, /* runs. `peer` is the number of the latest order. */
	STACKS_NOTE,	/* a line for the log */
};

struct stacks_order {
	struct stack_set subjects; /* processes, without threads */
	int32_t *others;	   /* the pids of all the session's processes */
	size_t other_count;
	int64_t period_ns; /* between samples; 0 ends them */
	int64_t until_ns;  /* CLOCK_MONOTONIC */
};

void stacks_order_put(struct buffer *out, const struct stacks_order *order);

/* Returns false for bad bytes. The order must be freed either way. */
bool stacks_order_get(struct reader *in, struct stacks_order *order);
void stacks_order_free(struct stacks_order *order);

/* One `sample` event. */
struct sample_run {
	uint64_t key;
	int32_t tid, helper;
	int64_t start_ns; /* CLOCK_MONOTONIC */
	int64_t count;
	enum sample_state state;
	const char *stack, *name, *site, *function;
};

void sample_run_put(struct buffer *out, const struct sample_run *run);

/* Its texts lie in the reader's bytes. Bad ones set in->failed. */
void sample_run_get(struct reader *in, struct sample_run *run);
