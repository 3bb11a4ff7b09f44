/* The injection rules that a job starts with. */
#pragma once

#include <stdbool.h>

#include "lib/base/buffer.h"

/*
 * Appends, as `ctl` lines, what `faults_path` holds unless it is NULL, and then the files that
 * SMASH_MPI_DELAY and SMASH_MPI_FAILURE name. `any_given` is true even for an empty file. Returns
 * the exit status, having said which line of which file is bad.
 */
int fault_files_read(const char *faults_path, struct buffer *ctl_lines, bool *any_given);
