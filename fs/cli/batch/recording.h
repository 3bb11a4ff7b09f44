/*
 * What `run -o` does for a launcher's job: it covers all nodes, keeps an archive up to date while
 * the job runs, and cleans up once that is safe.
 */
#pragma once

#include "fs/cli/batch/relays.h"
#include "fs/cli/batch/stewards.h"
#include "fs/cli/job/launcher_line.h"

enum run_form {
	RUN_PLAIN,	/* no archive */
	RUN_HEAD,	/* outside the launcher */
	RUN_FIRST_TASK, /* inside srun, as the head */
	RUN_OTHER_TASK, /* inside srun, where it only records */
	RUN_RANK,	/* inside another launcher, on one of several hosts, which saves itself */
	RUN_NEEDS_JOB,	/* outside an srun that has yet to get its nodes */
};

struct recording {
	struct invocation *invocation;
	enum run_form form;
	const char *results; /* as the user gave it */
	bool is_transient;   /* the session is the job's alone, and goes at the end */

	struct mpirun_reach reach; /* its hosts are the job's, if it has several or is Slurm's */
	struct stewards stewards;
	struct relays relays;
	pid_t scribe;	  /* the child that updates the archive; or 0 */
	bool has_fetched; /* the events that a node could not save itself */
	bool is_safe;	  /* the archive has all that can be had */
};

enum run_form run_form_of(const struct invocation *invocation);

/* Before the session is made: it may choose the name. Returns the exit status, for a mistake. */
int recording_prepare(struct recording *recording);

/* Removes earlier results, once the job is sure to be started. Returns the exit status. */
int recording_make_way(const struct recording *recording);

/* Once the session is made, before the program starts. What fails is said, and the job runs all the
 * same. */
void recording_begin(struct recording *recording);

/* Each second while the program runs. */
void recording_tend(struct recording *recording);

/* After the program. In RUN_FIRST_TASK it waits for the other tasks, unless it `has_failed`. */
void recording_await_tasks(struct recording *recording, bool has_failed);

/* Whether the events stay on their nodes, which `exit` would undo. */
static inline bool recording_is_in_parts(const struct recording *recording)
{
	return recording->stewards.count > 0;
}

/* Returns the exit status. */
int recording_save(struct recording *recording);

/* Whether the session here has lost touch with a node, which the archive may yet have. */
bool recording_lacks_nodes(const struct recording *recording);

void recording_end(struct recording *recording);
