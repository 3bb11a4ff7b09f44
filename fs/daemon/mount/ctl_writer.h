/*
 * A `ctl` that is open for writing. A line may come in several writes, and may never get its
 * newline. So a write that ends within a line is held back, until the line goes on, its writer
 * closes the file or writes another command, or a whole command has had nothing added for a second.
 * `start`, `stop`, `exit`, `heal` and what is sure to be refused are never held back.
 */
#pragma once

#include "fs/daemon/session/caller.h"
#include "fs/daemon/session/session.h"
#include "lib/base/failure.h"

struct ctl_writer;

struct ctl_piece {
	const char *bytes;
	size_t size;
	off_t offset;
	uint64_t descriptor_table; /* FUSE's lock owner: it tells the writer from its children */
};

/* Each int is 0 or -errno. A refused command's reason is in `log`. */

int ctl_open(struct ctl_writer **opened, struct session *session, const struct caller *caller,
	     struct failure *why);
int ctl_write(struct ctl_writer *writer, const struct caller *caller, struct ctl_piece piece);

/* It never waits. If it is true, ctl_flush is due when that process closes a descriptor. */
bool ctl_holds_line_of(const struct ctl_writer *writer, uint64_t descriptor_table);
int ctl_flush(struct ctl_writer *writer, const struct caller *caller);

/* No descriptor is left, so nobody waits for what it still runs. */
void ctl_close(struct ctl_writer *writer);
