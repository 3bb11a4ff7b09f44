/*
 * One piece of slow work on a session, such as an export or a report: what it reads, how far it has
 * come, and how much time, memory and disk it may take.
 */
#pragma once

#include "lib/base/roster.h"
#include "lib/store/store.h"

#define TASK_MEMORY_BYTES GIB
#define TASK_PARTS (PART_PROCESSES | PART_MEMBERS | PART_ROSTER | PART_STEPS)

struct summary;

struct task {
	struct store *store;
	const char *session; /* a valid session name */
	int64_t epoch_ns;    /* Unix time of ts 0 */
	const char *folder;  /* for its scratch files, and any results */
	int64_t limit_ns;    /* how long it may run, or 0 for ever */
	/* May be NULL. False cancels the task. */
	bool (*progress)(const void *context, int thousandths);
	const void *context;
	struct roster_source roster;
	/* A report or an export has these: an argument or NULL, and TASK_PARTS of all nodes'
	 * totals. */
	const char *argument;
	const struct summary *totals;
	size_t node_count;
	int64_t clock_error_ns; /* the largest of the nodes' */
	bool is_cut; /* the store has all of the window's events only from this time on */
	int64_t held_from_ns;

	/* The rest is its own. */
	int64_t began_ns;
	unsigned effort_done, effort_now, effort_total;
	uint64_t spare_bytes, memory_bytes;
	const char *making; /* the part that it is at, to name if it fails; or NULL */
};

/* Starts its clock. It has stages, whose efforts add up to the total and share out the progress. */
void task_begin(struct task *task, unsigned effort_total);
void task_begin_stage(struct task *task, unsigned effort);

/* Halves a stage that has not advanced yet. Returns the effort with which to begin its second half.
 */
unsigned task_split_stage(struct task *task);

/*
 * Tells how much of the stage is done. Call it many times a second, as only here can a task be
 * stopped. Returns 0, -ECANCELED, -ETIME or -ENOMEM.
 */
int task_advance(const struct task *task, uint64_t done, uint64_t total);

/* Counts memory that grows with what is read. Past TASK_MEMORY_BYTES, task_advance fails. */
static inline void task_charge(struct task *task, size_t bytes)
{
	task->memory_bytes += bytes;
}

/* How many more bytes it may write. */
uint64_t task_room(const struct task *task);

/* Words an error in making `what`, and returns it. `why` is empty at first, or has details. */
int task_explain(const struct task *task, int error, const char *what, struct failure *why);
