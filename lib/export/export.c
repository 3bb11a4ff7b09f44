#include "lib/export/export.h"

#include <errno.h>
#include <string.h>

#include "lib/timeline/selection.h"

#define SELECTION_EFFORT 1

#define NUMBER_ROW(name, result, effort) ROW_OF_##name,
enum {
	EXPORT_FORMATS(NUMBER_ROW)
};

#define WRITER_ROW(name, result, effort) name##_write,
static export_write_fn *const writers[] = {EXPORT_FORMATS(WRITER_ROW)};

static int explain(int error, const char *what, const struct failure *detail, struct failure *why)
{
	if (error == -ECANCELED)
		return FAIL(why, ECANCELED, "the export was cancelled");
	if (error == -ENOSPC)
		return FAIL(why, ENOSPC,
			    "no space for %s beside the store; free some, or export less with "
			    "'last', 'from', 'to' or 'ranks'",
			    what);
	return FAIL(why, -error, "cannot make %s: %s", what,
		    detail->text[0] ? detail->text : strerror(-error));
}

static int write_format(struct timeline *timeline, unsigned row, struct failure *why)
{
	const struct export_format *format = &export_formats[row];
	char *path = must_format("%s/%s", timeline->task->folder, format->result);
	struct failure detail = {""};

	task_begin_stage(timeline->task, format->effort);

	int error = writers[row](timeline, path, &detail);

	if (!error)
		error = task_advance(timeline->task, 1, 1);
	free(path);
	return error ? explain(error, format->result, &detail, why) : 0;
}

static int fill_timeline(struct timeline *timeline, struct export_task *task, struct store *store,
			 struct failure *why)
{
	struct store_snapshot snapshot;
	int error = timeline_open(timeline, task);

	task_begin_stage(task, SELECTION_EFFORT);
	store_snapshot(store, 0, SIZE_MAX, &snapshot);
	if (!error)
		error = select_events(timeline, &snapshot,
				      task->request->formats >> ROW_OF_perfetto & 1);
	store_snapshot_free(&snapshot);
	return error ? explain(error, "the export", &(struct failure){""}, why) : 0;
}

int export_store(struct export_task *task, struct store *store, struct failure *why)
{
	const uint32_t formats = task->request->formats;
	unsigned effort = SELECTION_EFFORT;
	struct timeline timeline;

	for (unsigned row = 0; row < export_format_count; row++)
		effort += formats >> row & 1 ? export_formats[row].effort : 0;
	task_begin(task, effort);

	int error = fill_timeline(&timeline, task, store, why);

	for (unsigned row = 0; row < export_format_count && !error; row++)
		if (formats >> row & 1)
			error = write_format(&timeline, row, why);
	timeline_close(&timeline);
	return error;
}
