/* The blocks that overlap a part of a task's store, in the store's order, for readers of sums. */
#pragma once

#include "lib/ctl/window.h"
#include "lib/store/times/spans.h"
#include "lib/timeline/task.h"

struct scan {
	struct block_decoder decoder; /* holds the present block */
	struct store_reader reader;

	struct task *task;
	struct store_snapshot snapshot;
	struct block_spans spans;
	size_t next;
};

/* Returns 0 or -errno; close it either way. It must not be moved. */
int scan_open(struct scan *scan, struct task *task, int64_t from_ns, int64_t to_ns);
void scan_close(struct scan *scan);

/* Moves the reader to the next block. Returns 1, 0 at the end, or -errno, also if the task ends. */
int scan_seek(struct scan *scan);

/* That and store_decode_next. A block need not be read to its end. */
int scan_next(struct scan *scan);

/* Where `last` counts back from: these ranks' latest work, or -EVENT_TIME_LIMIT. 0 or -errno. */
int scan_last_activity(struct task *task, const struct rank_set *ranks, int64_t *latest_ns);
