/* The parts of `hang`, for those who have more to go by than the calls in flight. */
#pragma once

#include "lib/waits/render/frames.h"
#include "lib/waits/unreceived.h"

/* Either may be empty. */
struct clues {
	struct culprit_frames frames;
	struct unreceived unreceived;
};

/* The whole file, from the jobs of `diagnose`. */
void render_verdicts(const struct map *jobs, const struct clues *clues, struct buffer *out);

/* The paragraph of a job that has a verdict. */
void render_verdict(struct job *job, const struct clues *clues, struct buffer *out);
