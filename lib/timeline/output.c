#include "lib/timeline/output.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "lib/base/io.h"
#include "lib/base/memory.h"

int output_open(struct output *output, const struct task *task, const char *path)
{
	const int fd = open(path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);

	*output = (struct output){.task = task, .fd = fd, .error = fd < 0 ? -errno : 0};
	return output->error;
}

int output_open_scratch(struct output *output, const struct task *task)
{
	SCOPED char *path = must_format("%s/.scratch-%jx", task->folder, (uintmax_t)random_id());

	if (!output_open(output, task, path))
		unlink(path);
	return output->error;
}

int output_flush(struct output *output)
{
	struct buffer *pending = &output->pending;

	if (!output->error && pending->size && pending->size > task_room(output->task))
		output->error = -ENOSPC;
	if (!output->error)
		output->error = write_all(output->fd, pending->data, pending->size);
	output->written += pending->size;
	pending->size = 0;
	return output->error;
}

int output_close(struct output *output)
{
	output_flush(output);
	if (output->fd >= 0 && close(output->fd) && !output->error)
		output->error = -errno;
	output->fd = -1;
	buffer_free(&output->pending);
	return output->error;
}
