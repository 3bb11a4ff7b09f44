/* Finding the ranks that a launcher has started on this node. */
#pragma once

#include "fs/inspect/procfs.h"

/* A rank that is a script gives the programs that it runs. The caller frees `pids`. */
struct pid_list ranks_below(pid_t launcher);

bool is_known_launcher(pid_t pid);
