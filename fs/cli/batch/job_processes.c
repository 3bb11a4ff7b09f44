#include "fs/cli/batch/job_processes.h"

#include <string.h>
#include <unistd.h>

#include "fs/attach/ranks.h"
#include "lib/base/memory.h"

const char *setting_in(const struct buffer *environment, const char *name)
{
	const size_t length = strlen(name);

	for (size_t at = 0; at < environment->size; at += strlen(environment->data + at) + 1)
		if (!strncmp(environment->data + at, name, length) &&
		    environment->data[at + length] == '=')
			return environment->data + at + length + 1;
	return NULL;
}

static bool is_in_job(pid_t pid, const char *job, const char *node)
{
	SCOPED_BUFFER environment = {0};

	if (proc_number(pid, "Uid") != getuid() ||
	    name_matches(proc_field(pid, "Name").text, "gputraced|gputrace-*"))
		return false;
	proc_read(pid, "environ", &environment);
	/* Several of Slurm's nodes may be one machine. */
	return !strcmp(setting_in(&environment, "SLURM_JOB_ID") ?: "", job) &&
	       !strcmp(setting_in(&environment, "SLURMD_NODENAME") ?: "", node) &&
	       !setting_in(&environment, "GPUTRACE_DISABLE");
}

struct pid_list job_processes(const char *job)
{
	const char *node = getenv("SLURMD_NODENAME") ?: "";
	struct pid_list all = proc_processes(), found = {0};

	for (size_t i = 0; i < all.count; i++)
		if (is_in_job(all.pids[i], job, node))
			*ARRAY_PUSH(found.pids, found.count) = all.pids[i];
	free(all.pids);
	return found;
}

struct pid_list job_ranks(const char *job)
{
	const struct pid_list all = job_processes(job);
	struct pid_list found = {0};

	for (size_t i = 0; i < all.count; i++) {
		const pid_t parent = (pid_t)proc_number(all.pids[i], "PPid");
		SCOPED_BUFFER environment = {0};

		if (bsearch(&parent, all.pids, all.count, sizeof(parent), compare_int32))
			continue;
		proc_read(all.pids[i], "environ", &environment);

		/* The batch script has no step, and is no rank unless it uses a runtime. */
		const struct pid_list ranks = ranks_of_task(
			all.pids[i], setting_in(&environment, "SLURM_STEP_ID") &&
					     !setting_in(&environment, "SLURM_PTY_PORT"));

		for (size_t j = 0; j < ranks.count; j++)
			*ARRAY_PUSH(found.pids, found.count) = ranks.pids[j];
		free(ranks.pids);
	}
	free(all.pids);
	return found;
}
