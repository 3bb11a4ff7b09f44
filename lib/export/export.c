#include "lib/export/export.h"

#include <errno.h>

#include "lib/export/writer.h"
#include "lib/timeline/selection.h"

#define SELECTION_EFFORT 1

#define DECLARE_WRITER(name, ...) extern const struct export_writer name##_writer;
EXPORT_FORMATS(DECLARE_WRITER)

#define WRITER_ROW(name, ...) &name##_writer,
static const struct export_writer *const writers[] = {EXPORT_FORMATS(WRITER_ROW)};

static int write_format(struct timeline *timeline, unsigned row, struct failure *why)
{
	SCOPED char *path =
		must_format("%s/%s", timeline->task->folder, export_formats[row].result);

	timeline->task->making = export_formats[row].result;
	task_begin_stage(timeline->task, writers[row]->effort);

	const int error = writers[row]->write(timeline, path, why);

	if (error)
		return error;
	return task_room(timeline->task) ? task_advance(timeline->task, 1, 1) : -ENOSPC;
}

int export_store(struct task *task, const struct export_request *request, struct failure *why)
{
	unsigned effort = SELECTION_EFFORT;
	bool wants_history = false;
	struct timeline timeline;

	for (unsigned row = 0; row < COUNT_OF(writers); row++) {
		if (request->formats >> row & 1) {
			effort += writers[row]->effort;
			wants_history |= writers[row]->pairs_messages;
		}
	}
	task_begin(task, effort);
	task_begin_stage(task, SELECTION_EFFORT);

	int error = timeline_open(&timeline, task, &request->window, wants_history);

	timeline_avoid_negative_times(&timeline); /* The formats' readers drop them. */
	for (unsigned row = 0; row < COUNT_OF(writers) && !error; row++)
		if (request->formats >> row & 1)
			error = write_format(&timeline, row, why);
	timeline_close(&timeline);
	return error;
}
