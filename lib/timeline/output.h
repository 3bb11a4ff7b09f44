/* A file that a task writes through a buffer. The first error sticks. */
#pragma once

#include "lib/abi/limits.h"
#include "lib/base/buffer.h"
#include "lib/timeline/task.h"

#define OUTPUT_CHUNK_BYTES (256 * KIB)

struct output {
	const struct task *task;
	int fd;
	int error;
	uint64_t written;
	struct buffer pending;
};

/* Makes a new private file. Close it even if this fails. Each returns 0 or -errno. */
int output_open(struct output *output, const struct task *task, const char *path);
int output_open_scratch(struct output *output, const struct task *task); /* it has no name */
int output_flush(struct output *output);
int output_close(struct output *output);

/* Call it between records. */
static inline int output_flush_if_full(struct output *output)
{
	return output->pending.size < OUTPUT_CHUNK_BYTES ? output->error : output_flush(output);
}
