/* Where in their own code a hang's culprits are. */
#pragma once

#include "lib/base/buffer.h"
#include "lib/waits/graph.h"

#define FRAMES_SHOWN 3

/* The innermost of the program's own frames in one thread. */
struct own_frames {
	uint64_t key; /* of the process */
	int32_t rank;
	int32_t tid; /* or 0 for the main thread */
	size_t depth;
	struct own_frame {
		const struct name *function, *place;
	} frames[FRAMES_SHOWN];
	/* Of the data loader's worker that it waits for, if any. */
	int32_t loader_pid;
	size_t loader_depth;
	struct own_frame loader_frames[FRAMES_SHOWN];
};

/* A zeroed list is empty. Its owner frees `threads`. */
struct culprit_frames {
	struct own_frames *threads;
	size_t count;
};

/* Adds the few threads that are worth reading, each with no frames yet. */
void want_frames(const struct job *job, struct culprit_frames *wanted);

void tell_frames(struct buffer *out, const struct job *job, const struct culprit_frames *read);

/* The one line to look at first, or empty. It lasts as long as the job and the frames. */
const char *telling_site(const struct job *job, const struct culprit_frames *read);
