/* What launchers' variables say of this very process. */
#pragma once

#include <stdbool.h>

/* Whether it is one of several ranks that a launcher has started. */
bool is_launched_as_rank(void);

/* Whether srun started it, or a script that runs it; not a user at a shell, nor another launcher.
 */
bool is_srun_task(void);

/* Whether it is a rank of a job that is known to have some on other hosts. */
bool has_ranks_elsewhere(void);

/* A variable's value, or 0. */
long number_in(const char *variable);
