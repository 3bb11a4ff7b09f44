/*
 * The ordered reader of events: a window's events in the order in which they began, as often as
 * needed. Of spans that begin together the outer comes first. Every name is valid UTF-8. Names,
 * processes and threads have dense indexes, and last as long as it does. selection.h opens one.
 */
#pragma once

#include "lib/base/runtime.h"
#include "lib/store/name_pool.h"
#include "lib/timeline/sorter.h"

/*
 * A flag for an event from before the window, there only so that the messages in flight at its
 * start can be paired. A pass gets such events only if it asks for this history.
 */
#define EVENT_HISTORY (EVENT_FLAG_MASK + 1)

struct timeline_process {
	struct process_info info; /* with the last rank that it had */
	uint32_t index;
	int64_t first_ns, last_ns; /* of its events here */
};

struct timeline_thread {
	struct timeline_process *process;
	int32_t tid; /* 0 stands for the process as a whole */
	uint32_t index;
};

enum timeline_pass {
	PASS_PLAIN,
	PASS_WITH_HISTORY,
	/* The matcher's rehearsal: only the types that bear on pairing, with history. */
	PASS_PAIRING,
	/* As PASS_PLAIN, for one process after another. It sorts the events once more. */
	PASS_BY_PROCESS,
};

struct timeline {
	struct task *task;
	int64_t epoch_ns; /* Unix time of this timeline's time 0 */
	int64_t to_ns;	  /* the window's end; a span that crosses an edge is whole */
	uint64_t count;
	uint64_t type_counts[EVENT_TYPE_COUNT];
	struct map processes; /* of struct timeline_process; once it is filled, by rank */
	struct map threads;   /* of struct timeline_thread */
	struct name_pool names;

	struct sorter sorter;
	struct sorter regrouped; /* for PASS_BY_PROCESS; zeroed at other times */
	struct timeline_thread *last_thread;
	int64_t shift_ns;
	uint64_t taken;
	enum timeline_pass pass;
};

void timeline_close(struct timeline *timeline);

/* Filling. An added event's names must be from timeline_name. */
const struct name *timeline_name(struct timeline *timeline, const char *text);
struct timeline_process *timeline_process(struct timeline *timeline,
					  const struct process_info *info);
int timeline_add(struct timeline *timeline, struct timeline_process *process,
		 const struct event *event);
void timeline_end_filling(struct timeline *timeline);

static inline const struct timeline_process *timeline_process_at(const struct timeline *timeline,
								 size_t index)
{
	return timeline->processes.values[index];
}

/* Another node's events may precede the epoch. This moves it back, so that no time is negative. */
void timeline_avoid_negative_times(struct timeline *timeline);

/* Above every name's index. */
size_t timeline_name_count(const struct timeline *timeline);

/* Starts a pass over the events. Returns 0 or -errno. */
int timeline_rewind(struct timeline *timeline, enum timeline_pass pass);

/* Returns 1 with the next event and its thread, 0 at the end, or -errno, also if the task ends. */
int timeline_next(struct timeline *timeline, struct event *event,
		  const struct timeline_thread **thread);

/* What joins a launch to its work on the device, or 0. */
static inline int64_t event_corr(const struct event *event)
{
	if (event->type == EVENT_KERNEL)
		return event->field[KERNEL_CORR].integer;
	if (event->type == EVENT_COPY)
		return event->field[COPY_CORR].integer;
	return event->type == EVENT_CALL ? event->field[CALL_CORR].integer : 0;
}

static inline bool event_opens_world(const struct event *event)
{
	return event->type == EVENT_CALL && api_has(event->api, TRAIT_WORLD) &&
	       call_has_role(event->name, CALL_OPENS_WORLD);
}

/* Of calls, only those that open the world do. */
static inline bool type_bears_on_pairing(enum event_type type)
{
	return type == EVENT_SEND || type == EVENT_RECV || type == EVENT_CALL ||
	       type == EVENT_PROCESS || type == EVENT_CONTROL || type == EVENT_LOST;
}
