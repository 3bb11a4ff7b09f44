/*
 * A sweep is one file read for rank after rank, as `tar` and the shell's globs do. From its second
 * rank on, all ranks are worked out at once and kept for a moment, so that a sweep costs what one
 * table does. Any thread may use this, without locks.
 */
#pragma once

#include "fs/daemon/files/files.h"

struct sweeps *sweeps_new(void);
void sweeps_free(struct sweeps *sweeps);

/* Appends a file of rank/N/, as of now. False if there is no sweep, and the caller must make it. */
bool sweep_read(struct session *session, const struct caller *caller,
		const struct session_file *file, int32_t rank, struct buffer *out);

/* The session's ranks in order, for the caller to free. */
int32_t *sweep_list_ranks(struct session *session, size_t *count);

/* It lists them again only if that one was not among them a moment ago. */
bool sweep_has_rank(struct session *session, int32_t rank);

/* Frees what has not been used for a while. Returns whether nothing is left. */
bool sweeps_expire(struct sweeps *sweeps);
