/*
 * The event iterator that every exporter reads: the chosen events, in the order in which they
 * began. Of spans that begin together the outer comes first. No time is negative, and every name
 * is valid UTF-8. Names, processes and threads have dense indexes, and last as long as it does.
 */
#pragma once

#include <string.h>

#include "lib/abi/hash.h"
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
	/* Before an exporter's real pass: only the types that bear on pairing, with history. */
	PASS_PAIRING,
};

struct timeline {
	struct export_task *task;
	int64_t epoch_ns; /* Unix time of this timeline's time 0 */
	int64_t to_ns;	  /* the window's end; a span that crosses an edge is whole */
	uint64_t count;
	uint64_t type_counts[EVENT_TYPE_COUNT];
	struct map processes; /* of struct timeline_process */
	struct map threads;   /* of struct timeline_thread */
	struct name_pool names;

	struct sorter sorter;
	struct timeline_thread *last_thread;
	int64_t shift_ns;
	uint64_t taken;
	enum timeline_pass pass;
};

/* Close it even if this fails. Unless they say otherwise, these return 0 or -errno. */
int timeline_open(struct timeline *timeline, struct export_task *task);
void timeline_close(struct timeline *timeline);

/* Filling. An added event's names must be from timeline_name. */
const struct name *timeline_name(struct timeline *timeline, const char *text);
struct timeline_process *timeline_process(struct timeline *timeline,
					  const struct process_info *info);
int timeline_add(struct timeline *timeline, struct timeline_process *process,
		 const struct event *event);
void timeline_end_filling(struct timeline *timeline, int64_t to_ns);

/* Above every name's index. */
size_t timeline_name_count(const struct timeline *timeline);

/* Starts a pass over the events. */
int timeline_rewind(struct timeline *timeline, enum timeline_pass pass);

/* Returns 1 with the next event and its thread, 0 at the end, or -errno. */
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

/* The same, but unique in the export: from 2^62 and below 2^63, or 0. */
static inline uint64_t event_launch_id(const struct event *event,
				       const struct timeline_thread *thread)
{
	const int64_t key[] = {event_corr(event), event->api, thread->process->index};

	return key[0] ? hash_quickly(key, sizeof(key), 0) >> 2 | UINT64_C(1) << 62 : 0;
}

static inline bool event_shows_field(const struct event *event, unsigned field)
{
	const struct field_schema *schema = &event_schemas[event->type].fields[field];
	const union field value = event->field[field];

	return !schema->optional ||
	       (schema->kind == FIELD_TEXT ? value.text->length : value.integer);
}

static inline bool event_begins_mpi(const struct event *event)
{
	return event->type == EVENT_CALL && event->api == API_MPI &&
	       (!strcmp(event->name->text, "MPI_Init") ||
		!strcmp(event->name->text, "MPI_Init_thread"));
}

/* Of calls, only those that begin MPI do. */
static inline bool type_bears_on_pairing(enum event_type type)
{
	return type == EVENT_SEND || type == EVENT_RECV || type == EVENT_CALL ||
	       type == EVENT_PROCESS || type == EVENT_CONTROL || type == EVENT_LOST;
}

/* Such a message only borrows the span of its call, which may hold hundreds of them. */
static inline bool event_is_nested_message(const struct event *event)
{
	return event->flags & EVENT_NESTED &&
	       (event->type == EVENT_SEND || event->type == EVENT_RECV);
}

/* Writes a format's file or folder at `path`. It may give a reason better than the errno's. */
typedef int export_write_fn(struct timeline *timeline, const char *path, struct failure *why);

#define DECLARE_WRITER(name, result, effort) export_write_fn name##_write;
EXPORT_FORMATS(DECLARE_WRITER)
