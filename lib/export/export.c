#include "lib/export/export.h"

#include <errno.h>

#include "lib/export/writer.h"
#include "lib/timeline/selection.h"

#define SELECTION_EFFORT 1

#define DECLARE_WRITER(name, ...) extern const struct export_writer name##_writer;
EXPORT_FORMATS(DECLARE_WRITER)

#define WRITER_ROW(name, ...) &name##_writer,
static const struct export_writer *const writers[] = {EXPORT_FORMATS(WRITER_ROW)};

/* NOLINTBEGIN(bugprone-macro-parentheses): `row` is a name to declare. */
#define FOR_EACH_CHOSEN(row, formats)                          \
	for (unsigned row = 0; row < COUNT_OF(writers); row++) \
		if ((formats) >> row & 1)
/* NOLINTEND(bugprone-macro-parentheses) */

bool export_is_briefed(uint32_t formats)
{
	bool is_briefed = false;

	FOR_EACH_CHOSEN(row, formats)
		is_briefed |= writers[row]->is_briefed;
	return is_briefed;
}

bool export_reads_file(uint32_t formats, const char *name)
{
	FOR_EACH_CHOSEN(row, formats)
		for (const char *const *file = writers[row]->files; file && *file; file++)
			if (!strcmp(*file, name))
				return true;
	return false;
}

static int write_format(struct exporting *exporting, unsigned row, struct failure *why)
{
	struct task *task = exporting->task;
	SCOPED char *path = must_format("%s/%s", task->folder, export_formats[row].result);

	task->making = export_formats[row].result;
	task_begin_stage(task, writers[row]->effort);

	const int error = writers[row]->write(exporting, path, why);

	if (error)
		return error;
	return task_room(task) ? task_advance(task, 1, 1) : -ENOSPC;
}

int export_store(struct task *task, const struct export_request *request,
		 const struct briefing *briefing, struct failure *why)
{
	struct exporting exporting = {task, request->window, .briefing = briefing};
	struct summary *no_totals = summary_new();
	unsigned effort = SELECTION_EFFORT;
	bool wants_timeline = false, wants_history = false;
	struct timeline timeline;

	FOR_EACH_CHOSEN(row, request->formats) {
		effort += writers[row]->effort;
		wants_timeline |= !writers[row]->needs_no_timeline;
		wants_history |= writers[row]->pairs_messages;
	}
	task->totals = briefing->totals ?: no_totals;
	task->node_count = briefing->node_count;
	task->clock_error_ns = briefing->clock_error_ns;
	task_begin(task, effort);
	task_begin_stage(task, SELECTION_EFFORT);

	int error = window_resolve_last(task, &exporting.window);

	if (!error && wants_timeline) {
		exporting.timeline = &timeline;
		error = timeline_open(&timeline, task, &exporting.window, wants_history);
		timeline_avoid_negative_times(&timeline); /* The formats' readers drop them. */
	}
	FOR_EACH_CHOSEN(row, request->formats)
		error = error ?: write_format(&exporting, row, why);
	exporting_drop_analysed(&exporting);
	if (exporting.timeline)
		timeline_close(&timeline);
	task->totals = NULL;
	summary_free(no_totals);
	return error;
}
