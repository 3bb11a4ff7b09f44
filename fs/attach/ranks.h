/* Finding the ranks that a launcher has started on this node. */
#pragma once

#include "fs/inspect/procfs.h"

/* A rank that is a script gives the programs that it runs. The caller frees `pids`. */
struct pid_list ranks_below(pid_t launcher);

/*
 * Those below a process that a batch system has started; or else what it runs itself, which counts
 * even without a runtime if it `is_a_rank`.
 */
struct pid_list ranks_of_task(pid_t task, bool is_a_rank);

bool is_known_launcher(pid_t pid);
