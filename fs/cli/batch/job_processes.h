/* This user's processes of a Slurm job on this node, known by their environments. */
#pragma once

#include "fs/inspect/procfs.h"

/* Not those of gputrace's own steps, nor its daemons. The caller frees `pids`. */
struct pid_list job_processes(const char *job);

/* The processes that do the job's work: its ranks, whichever launcher started them. */
struct pid_list job_ranks(const char *job);

/* A variable's value in a process's `environ`, or NULL. */
const char *setting_in(const struct buffer *environment, const char *name);
