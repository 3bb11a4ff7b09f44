/*
 * A node's part in the search for mistakes. It sees each event as it is drained, counts every
 * message, compares every collective, and writes notes for the judge: of what stands out, and of a
 * bounded sample of each rank's steps. docs/mistakes.md says what that finds.
 */
#pragma once

#include "lib/mistakes/agreements.h"
#include "lib/mistakes/balances.h"

#define SEEN_PLACE_BITS 12
#define RECENT_SEATS 4
#define STARTED_REQUESTS 64

/* What the audit has had to leave out. */
enum audit_skip {
	SKIPPED_STEPS = 1,
	SKIPPED_ENVELOPES = 2,
	SKIPPED_COLLECTIVES = 4,
};

struct audited_job {
	uint64_t id;
	struct auditee *members;
	struct balances balances;
	struct agreements agreements;
	bool has_forgotten; /* some communicators */
	bool is_ambiguous;  /* two processes claim one rank */
};

/* A process. All times are `ts`. */
struct auditee {
	struct audit *audit;
	struct audited_job *job;
	struct auditee *next;
	int32_t rank, world_size;
	unsigned status; /* enum page_status_flag */
	bool has_begun, has_ended, has_lost, has_erred, has_uncounted;
	bool is_announced;     /* to the judge, which tells two runs under one id apart by that */
	bool is_seated;	       /* in MPI's communicators, which can be before its status says so */
	bool is_counted;       /* each of its messages so far is in the balances */
	bool is_threaded;      /* or has, for another reason, no one order of messages */
	bool had_several_open; /* receives, since it last had none: they may end in any order */
	int32_t tid;
	int64_t finished_ns, stopped_ns; /* INT64_MAX until MPI_Finalize, and until a `stop` */
	int64_t open_receives, awaited_receives;
	uint64_t started[STARTED_REQUESTS]; /* persistent requests, each at its id's remainder */
	int64_t open_cancels;		    /* that no cancelled receive accounts for */
	uint64_t position;
	int64_t chose_ns;

	/* The sample: its first steps, the first of each second, and those after a new place. */
	int64_t steps_left, renewal_ns;
	uint64_t seen_places[(1U << SEEN_PLACE_BITS) / 64];

	struct seat *recent_seats[RECENT_SEATS];
	uint64_t under_way[2]; /* the comm and seq of the last collective that was noted as such */
	/* May be NULL, and may give NULL. */
	const struct name *(*name_error)(void *context, int64_t code);
	void *context;
	struct map reported; /* errors, by place */
};

/* Zeroed but for `epoch_ns`, it is ready. The names that it is given must outlast it. */
struct audit {
	int64_t epoch_ns; /* Unix time of ts 0 */
	struct buffer notes;
	unsigned skipped; /* enum audit_skip */

	struct audited_job **jobs;
	size_t job_count;
	struct map running; /* of struct auditee *, by a process's key */
	uint16_t *roles;    /* by a name's index */
	size_t role_count;
};

/* Finds or adds a process, and brings it up to date. It holds until audit_end. */
struct auditee *audit_process(struct audit *audit, const struct process_info *info,
			      int32_t world_size, unsigned status);

/* For any event; audit_event.h has the same for the drain's loop. */
void audit_add(struct audit *audit, const struct event *given, unsigned hints);

/* A `coll` that has not ended, and may never. */
void audit_add_under_way(struct auditee *auditee, const struct event *event, unsigned hints);

/* A `call` with `error` in which the process has ended. `error_name` may be empty. */
void audit_add_abort(struct auditee *auditee, const struct event *event,
		     const struct name *error_name);

/* From `ts` on, its messages go unrecorded. */
void audit_stop(struct auditee *auditee, int64_t ts);

/* After its last event. The job's last rank here brings the final tally. */
void audit_end(struct auditee *auditee, bool has_died, int64_t ts);

/* Appends a tally of the jobs that still run, for `hang`. */
void audit_tally(struct audit *audit, struct buffer *out);

/* Appends the notes so far, and forgets them. */
void audit_take_notes(struct audit *audit, struct buffer *out);
void audit_free(struct audit *audit);

/* Once no process runs: the names that it was given may go, and its notes stay. */
void audit_forget_names(struct audit *audit);

/* About how much memory it holds. */
size_t audit_bytes(const struct audit *audit);

/* For its own files. Past this many bytes that nobody has taken, steps are left out. */
#define AUDIT_NOTES_BYTES (4U << 20)
void auditee_note(struct auditee *auditee, struct note *note);
void audited_job_forget_comms(struct audited_job *job);
void audited_job_stop_counting(struct audited_job *job);
