/*
 * The `follow` file. One thread feeds all followers in turn from the store, so a waiting reader
 * holds no thread, a slow one only falls behind, and many together take at most one core.
 */
#pragma once

#include <sys/types.h>

#include "fs/daemon/session/session.h"

struct follower;

struct follow_request {
	size_t size;
	bool may_wait;
	/* Called once, on the feeding thread, with bytes, 0 at the end, or -errno. */
	void (*reply)(void *context, const void *bytes, ssize_t size);
	/* May be NULL. Closes the gap between arming a cancellation and follow_read. */
	bool (*is_cancelled)(void *context);
	void *context;
};

/* Starts the feeding thread. Returns 0 or an errno. */
int follow_start(void);

/* It begins at the store's present end. No request may be open when it is closed. */
struct follower *follow_open(struct session *session);
void follow_close(struct follower *follower);

/* Returns 0 if the request will get its reply; else -EINTR or -EAGAIN. */
int follow_read(struct follower *follower, const struct follow_request *request);

/* True if the request with this context was still waiting: then it gets no reply. */
bool follow_cancel(const void *context);

/* Called once, when a read would no longer wait (`is_ready`), or the watch is dropped. */
typedef void follow_notify_fn(void *context, bool is_ready);

/* Whether a read would not wait. A `context` that is not NULL replaces the watch. */
bool follow_poll(struct follower *follower, follow_notify_fn *notify, void *context);
