/* An open file: one snapshot of its bytes, or a follower. */
#pragma once

#include "fs/daemon/files/follow.h"
#include "fs/daemon/files/tree.h"
#include "lib/jsonl/json_zst.h"

struct content {
	struct session *session;
	uid_t reader;
	uint64_t charge; /* against the reader's quota */
	/* One of these four holds it. */
	struct buffer text;
	struct json_zst *events;
	struct follower *follower;
	int fd;
	const struct session_file *growing; /* the file of `text`, if it grows */
	pthread_mutex_t lock;		    /* lets one thread at a time use `text` or `events` */
};

/* Checks that the caller may read it. Returns 0, or -errno with the reason. */
int content_open(struct content **opened, const struct place *place, const struct caller *caller,
		 struct failure *why);

void content_close(struct content *content);

/* Not for a follower. Returns the bytes read, 0 at the end, or -errno. */
ssize_t content_read(struct content *content, void *bytes, size_t size, uint64_t offset);

/* The size of events.zst takes a pass over the events. This gives -EAGAIN if that is not brief. */
int64_t content_size_if_quick(struct content *content);

/* This waits for a task instead, and gives -ECANCELED if the caller leaves meanwhile. */
int64_t content_size(struct content *content, const struct caller *caller);
