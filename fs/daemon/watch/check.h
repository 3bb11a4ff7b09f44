/*
 * A check on a session's recorded events, which the watcher runs with nobody reading. To add one,
 * define a struct check in this folder and name it in checks.c.
 */
#pragma once

#include "fs/daemon/session/session.h"
#include "lib/timeline/task.h"

struct watched_job {
	uint64_t id;	    /* as in struct process_info */
	int32_t world_size; /* 0 where unknown */
	bool is_whole;	/* every rank is traced, on this node or on one that this head reaches */
	bool has_ended; /* all that is seen of it; one look says so, and later ones omit it */
	bool is_clean;	/* it has ended whole, and no process of it failed or was detached */
};

/* One turn of a check. The store has all of this node's events up to its start. */
struct look {
	struct session *session; /* raise with alerts_raise(session->alerts, ...) */
	/* It has begun, as one stage with no time limit. Stop when task_advance fails. */
	struct task *task;
	const struct watched_job *jobs;
	size_t job_count;
	/* A job has ended, or the session has stopped or exited. Readers wait for this look. */
	bool is_final;
	bool has_news; /* the store has grown since the last look, or it may have on another node */
	bool is_head;  /* it has other nodes; fetching their events loads the job's network */
	bool is_member; /* a head reads this node, and runs the same checks on the whole job */
};

/*
 * It gets a look about each second while a job runs, if the store has grown or this is a head, and
 * less often if its looks take over a twentieth of the time. The thread has low priority and holds
 * no lock.
 */
struct check {
	const char *name;
	bool is_timed; /* it gets looks without news too: for 5 s, and while a job hangs */
	/*
	 * `*state` is the check's own. It is NULL at first, after a daemon's restart, and once no
	 * job runs. Returns 0 or -errno; a failure is logged, and raised as `blind` if the look is
	 * final.
	 */
	int (*look)(void **state, const struct look *look);
	void (*free_state)(void *state); /* never with NULL */
};
