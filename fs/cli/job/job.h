/*
 * Getting ready to trace a job. Only the user's own mistake keeps the job from running: if the
 * daemon or the session fails, or takes too long, it runs untraced after one line that says why.
 */
#pragma once

#include <stdint.h>

#include "fs/cli/common/cli.h"

struct job {
	/* The verb sets these. */
	const char *faults_path; /* or NULL */
	const char *from_head;	 /* the word of other_nodes.h, or NULL */
	bool starts_recording, wants_new_session;

	int64_t timeout_ns; /* for the daemon */
	bool is_traced, has_new_session;
};

/*
 * Readies the daemon, the session and this process's environment. It may choose another session.
 * Returns the exit status for a mistake, having said which, and else 0.
 */
int job_prepare(struct invocation *invocation, struct job *job);
