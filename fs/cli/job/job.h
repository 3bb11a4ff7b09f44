/* Getting a program ready to run with the agent. Each gives an exit status, having said why. */
#pragma once

#include "fs/cli/common/cli.h"

/* As in a shell. */
#define EXIT_CANNOT_RUN 126
#define EXIT_NOT_FOUND 127

struct job {
	const char *faults_path; /* or NULL */
	bool starts_recording;
	struct buffer fault_lines;
	bool has_faults;
};

/* Finds what is wrong with the operands or the files, and changes nothing. */
int job_check(const struct invocation *invocation, struct job *job);

/* Starts the daemon and makes the session if need be, and gives it the job's commands. */
int job_prepare_session(const struct invocation *invocation, struct job *job);

/* Becomes the program, or returns why not. */
int job_exec(const struct invocation *invocation, const struct job *job);

/* Whether this process is itself one of several ranks that a launcher has started. */
bool is_launched_as_rank(void);

/* environment.c: what leads the agent into a program, and to its session. */
int environment_check(void);
void environment_set(const struct invocation *invocation, bool has_faults);
