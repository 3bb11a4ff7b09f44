/* Frames of any size, both ways, over a connection to the daemon that has made its request. */
#pragma once

#include "lib/abi/limits.h"
#include "lib/base/failure.h"
#include "lib/base/varint.h"

#define FRAME_MAX_BYTES (256 * MIB)

/* Zeroed but for `fd`, which may be blocking or not, and stays the caller's. */
struct channel {
	int fd;
	struct buffer in, out;
	size_t in_taken, out_sent;
	bool is_done; /* the daemon ended its answer, with these: */
	int result;
	struct failure why;
};

/* Queues a frame: its kind, the relay that it is from or for, and its body. */
void channel_put(struct channel *channel, unsigned kind, unsigned peer, const void *body,
		 size_t size);

/* Sends as much as the socket takes. Returns 0 or -errno. */
int channel_flush(struct channel *channel);

static inline bool channel_has_output(const struct channel *channel)
{
	return channel->out.size > 0;
}

struct frame {
	unsigned kind, peer;
	struct reader body; /* holds until the next channel_get */
};

/* Returns 1 with a frame, 0 if it would block, -EPIPE at the end, or another -errno. */
int channel_get(struct channel *channel, struct frame *frame);

/* Once channel_get has failed: how the request ended, as 0 or -errno with the reason. */
int channel_result(const struct channel *channel, struct failure *why);

void channel_free(struct channel *channel);
