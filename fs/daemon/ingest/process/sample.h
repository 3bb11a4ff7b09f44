/* Reading what each thread is doing from the page alone, so that a stuck rank need not help. */
#pragma once

#include "fs/daemon/ingest/process/process.h"
#include "lib/waits/live.h"

/*
 * Notes which calls have changed by the `ts` `now`, which gives an age to those not timed. Returns
 * the longest that a call in flight has gone without progress.
 */
int64_t process_sample(struct process *process, int64_t now);

/* Its names belong to the session's totals. */
struct live_process process_describe(struct process *process, enum process_state state);

/* False if the thread moved on each time, in which case it is hardly stuck. */
bool copy_wait(const struct shared_wait *shared, struct shared_wait *copy);
