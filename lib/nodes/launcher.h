/*
 * Starting a program on other hosts: with srun in a Slurm job, and else with whichever mpirun is
 * first on the path. It needs no MPI library there, and its stdin and stdout lead back here.
 */
#pragma once

#include "lib/nodes/hosts.h"
#include "lib/nodes/piped.h"

struct launcher {
	const char *program;
	const char *slurm_job;	/* NULL for an mpirun */
	char *const *arguments; /* the user's own for mpirun, up to a NULL; or NULL */
	bool is_detached;	/* see PIPED_DETACHED */
};

/* The user's arguments, or GPUTRACE_MPIRUN, choose mpirun even in a Slurm job. */
struct launcher launcher_choose(char *const *arguments);

/* Whether it can serve several hosts, give its stdin to all, and keep their short lines whole. */
static inline bool launcher_takes_many(const struct launcher *launcher)
{
	return launcher->slurm_job;
}

/* How many launchers may run at once, where there is a choice. */
size_t launchers_at_most(void);

/* Starts `command` in / on each host. `takes_errors`: see PIPED_TAKES_ERRORS. 0, or -errno. */
int launcher_start(const struct launcher *launcher, char *const *hosts, size_t host_count,
		   const char *const *command, bool takes_errors, struct piped *child,
		   struct failure *why);

struct host_outcome {
	int status; /* as a shell gives it, or -1 if the launcher did not start or ran out of time
		     */
	struct buffer
		output; /* stdout and stderr, with the launcher's own; for -1, the reason too */
};

/* Runs `command` to its end on each host. The result has an item for each, in their order. */
struct host_outcome *launcher_run_everywhere(const struct launcher *launcher,
					     const struct hosts *hosts, const char *const *command,
					     int64_t patience_ns);
void host_outcomes_free(struct host_outcome *outcomes, size_t count);
