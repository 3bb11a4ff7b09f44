/* What the mount's operations share. Each turns a request into a call on the tree, uncached. */
#pragma once

#include <fuse_lowlevel.h>

#include "fs/daemon/files/tree.h"

/* A request with its caller and its inode's place. */
struct visit {
	fuse_req_t request;
	struct caller caller;
	struct place place;
	struct failure why;
	bool has_worker;
};

/* Returns 0 or -errno. visit_end follows either way. */
int visit_begin(struct visit *visit, fuse_req_t request, fuse_ino_t inode);

/* Replies if `error` is one; otherwise the operation has replied. ECANCELED becomes EINTR. */
void visit_end(struct visit *visit, int error);

/*
 * Charges the user for a thread, before all that may wait for a session. Returns 0 or -EDQUOT: not
 * EAGAIN, which Python, for one, would take from a read for the end of the file. The session, which
 * may be NULL, gets the reason in its log.
 */
int take_worker(const struct caller *caller, const struct session *session);
void return_worker(uid_t user);

/* Its groups cost a trip to /proc, so those of the session's owner are read only on demand. */
void learn_caller(struct caller *caller, fuse_req_t request, const struct session *session,
		  bool needs_groups);

void set_size(struct stat *attributes, int64_t size);

static inline void *handle_of(const struct fuse_file_info *file)
{
	return (void *)(uintptr_t)file->fh;
}
