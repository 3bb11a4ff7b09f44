/* The time that a process's main thread spends waiting for a processor. With the session's lock. */
#pragma once

#include "fs/daemon/ingest/process/process.h"
#include "fs/daemon/ingest/recorder.h"

/* As of the last reading. */
struct runqueue {
	int64_t began_ns, read_ns; /* `ts` */
	int64_t running_ns, queued_ns;
	uint64_t events; /* of the process, by then */
	int32_t thread;	 /* as the process's events number it, or 0 until that is needed */
};

void runqueue_begin(struct runqueue *runqueue, const struct process *process, uint64_t events);

/*
 * Records a reading if one is due, and only if the process has had more `events` than at the last
 * call. So a job that is idle or stuck adds nothing to the store.
 */
void runqueue_take(struct runqueue *runqueue, const struct process *process, uint64_t events,
		   struct recorder *recorder);
