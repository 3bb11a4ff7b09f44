/* A window's events, cut down to what the model needs, and sorted into threads and queues. */
#pragma once

#include "lib/analysis/capture/numbering.h"
#include "lib/analysis/capture/roles.h"
#include "lib/store/name_pool.h"
#include "lib/timeline/task.h"

#define NONE UINT32_MAX

/* A name at a site: a call, a kernel, a copy or a range. */
struct place {
	const struct name *name, *site, *function;
	enum api api;
	enum event_type type; /* EVENT_CALL also stands for messages and collectives */
	unsigned roles;
	enum shape shape;
	uint32_t count;	 /* of its records */
	uint32_t family; /* the place that stands for it: of all ranges "step N", one */
};

enum record_flag {
	RECORD_NESTED = 1,
	RECORD_POLLS = 2, /* a run of polls that found nothing; `id` counts them */
	RECORD_SPINS = 4, /* and which did little else */
};

struct record {
	int64_t start, end;
	uint32_t place;
	uint32_t id;   /* the low bits of its corr or its request; or 0 */
	uint32_t comm; /* an index into `comms` */
	uint32_t tag;  /* or a collective's number, or a request's action */
	int32_t peer;  /* or the root */
	uint8_t type, flags;
	uint8_t size; /* how many bits its number of bytes has */
};

enum track_kind {
	TRACK_THREAD,
	TRACK_RANGES,	 /* a thread's */
	TRACK_QUEUE,	 /* a device's */
	TRACK_ON_DEVICE, /* the messages and collectives that kernels carry out */
};

struct track {
	enum track_kind kind;
	int32_t tid;
	uint32_t next;		/* of the same process, or NONE */
	struct record *records; /* by their ends */
	size_t count;
};

struct captured_process {
	uint64_t job;
	uint64_t key, node;
	int32_t rank;
	uint32_t first_track;
	int64_t delay_ns; /* the longest for which a rule has held its messages back */
	int64_t attempt;  /* as PROCESS_ATTEMPT */
	bool has_joined, has_ended;
};

struct captured_comm {
	bool is_on_device;
	bool is_in_background; /* and numbered alike on all members, whenever their recordings began
				*/
	uint32_t size;	       /* 0 until a collective tells */
};

struct loss {
	uint32_t process; /* NONE for a gap in the store */
	int64_t from_ns, to_ns;
	uint64_t count;
};

/* A stretch of a thread's time that sampling found in one stack. */
struct sample {
	int64_t start, end;
	uint64_t process_key;
	int32_t rank, tid;
	const struct name *stack;	    /* outermost first, joined by ; */
	const struct name *site, *function; /* of the program's innermost frame */
	bool is_loaders;		    /* it is of a process that loads the rank's data */
};

/* From a `runqueue` event. */
struct turn {
	int64_t start, end;
	int64_t running_ns, queued_ns;
	uint64_t process_key;
	int32_t rank, tid;
	const struct name *cpus; /* or NULL */
};

/* From a `device` event. A figure that is not known is -1. */
struct vitals {
	int64_t ts;
	uint64_t node;
	int32_t number;
	int64_t busy_pct, clock_mhz;
	const struct name *host, *ranks;
	const struct name *throttle; /* NULL unless it throttles */
};

/* What the model goes on using when the records are gone. */
struct vocabulary {
	struct name_pool names;
	struct place *places;
	struct sample *samples;
	struct turn *turns;
	struct vitals *vitals;
	size_t place_count, sample_count, turn_count, vitals_count;
};

struct capture {
	int64_t from_ns, to_ns;
	bool is_cut;
	struct vocabulary *words;
	struct captured_process *processes;
	struct track *tracks;
	struct captured_comm *comms;
	struct loss *losses;
	size_t process_count, track_count, comm_count, loss_count, record_count;
	int64_t *restarts; /* when the recording started again after a stop */
	size_t restart_count;
	uint64_t untimed; /* operations on devices that have only their launches' times */
};

/*
 * Reads what overlaps these times, or as much of their end as the model has room for.
 * Returns 0 or -errno; free it either way.
 */
int capture_read(struct capture *capture, struct vocabulary *words, struct task *task,
		 int64_t from_ns, int64_t to_ns);
void capture_free(struct capture *capture);
void vocabulary_free(struct vocabulary *words);

/* A loop whose body sees each as `track`. */
#define FOR_EACH_TRACK(capture, process)                                                 \
	for (struct track *track = (process)->first_track == NONE                        \
					   ? NULL                                        \
					   : &(capture)->tracks[(process)->first_track]; \
	     track; track = track->next == NONE ? NULL : &(capture)->tracks[track->next])

/* Puts records in the order of their ends, if they are not. */
void records_sort(struct record *records, size_t count);

/* Where in a track the first record is that ends after `ns`. */
size_t track_find(const struct track *track, int64_t ns);

uint64_t capture_most_events(size_t node_count);
