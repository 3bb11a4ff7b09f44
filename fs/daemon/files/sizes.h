/* The size that `stat` gives for a file that is made when it is read. */
#pragma once

#include "fs/daemon/files/tree.h"

/* A thread has opened one of the files, so it may be copying them all. */
void sizes_note_reader(pid_t thread);

/* Returns the size, 0 where that is not known, or -errno. */
int64_t size_for_stat(const struct place *place, const struct caller *caller);
