/* What a job's command line says of its launcher. Each takes all of its words. */
#pragma once

#include "lib/nodes/hosts.h"

bool starts_with_srun(char *const *words, int count);
bool starts_with_mpirun(char *const *words, int count);

/* Where srun's program stands; 0 if this is no srun, or it runs anything but one program. */
int srun_program_index(char *const *words, int count);

/* What an mpirun needs to reach the job's hosts. */
struct mpirun_reach {
	struct hosts hosts;
	char **options; /* borrowed, with a NULL after them; or NULL */
	size_t option_count;
};

/* Returns 0, or -errno with the reason. Free it either way. */
int mpirun_read_reach(char *const *words, int count, struct mpirun_reach *reach,
		      struct failure *why);
void mpirun_reach_free(struct mpirun_reach *reach);
