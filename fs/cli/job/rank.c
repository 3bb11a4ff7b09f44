#include "fs/cli/job/rank.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "lib/abi/launchers.h"
#include "lib/abi/paths.h"
#include "lib/base/memory.h"
#include "lib/base/proc.h"

long number_in(const char *variable)
{
	return strtol(environment_value(variable) ?: "0", NULL, 10);
}

bool is_launched_as_rank(void)
{
	/* Not those of launchers.h, since a batch script has some of them before it starts a rank.
	 */
	static const char *const sizes[] = {"OMPI_COMM_WORLD_SIZE", "PMI_SIZE",
					    "MV2_COMM_WORLD_SIZE",  "PALS_LOCAL_SIZE",
					    "FLUX_JOB_SIZE",	    "SLURM_STEP_NUM_TASKS",
					    "LOCAL_WORLD_SIZE"};

	for (size_t i = 0; i < COUNT_OF(sizes); i++) {
		const char *size = environment_value(sizes[i]);

		if (size)
			return strcmp(size, "1") != 0;
	}
	return false;
}

/* Slurm itself does not say how many ranks a node has, but the launchers inside it do. */
static const struct launcher *local_launcher(void)
{
	for (size_t i = 0; i < LAUNCHER_COUNT; i++)
		if (launchers[i].local_size && environment_value(launchers[i].local_size))
			return &launchers[i];
	return NULL;
}

bool is_srun_task(void)
{
	const long tasks = number_in("SLURM_STEP_NUM_TASKS");

	return tasks && !local_launcher() && !environment_value("SLURM_PTY_PORT") &&
	       (tasks > 1 || !strcmp(proc_field(getppid(), "Name").text, "slurmstepd"));
}

bool has_ranks_elsewhere(void)
{
	const struct launcher *launcher = local_launcher();

	return launcher && number_in(launcher->local_size) < number_in(launcher->size);
}
