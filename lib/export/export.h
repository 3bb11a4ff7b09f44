/* Turning a store into other tools' formats. */
#pragma once

#include "lib/ctl/formats.h"
#include "lib/export/briefing.h"
#include "lib/timeline/task.h"

/* Whether any of these formats needs a briefing; and in it, this file of the session's. */
bool export_is_briefed(uint32_t formats);
bool export_reads_file(uint32_t formats, const char *name);

/*
 * Writes each format into the task's folder, which is empty. All that read the timeline have one
 * snapshot of its store. Returns 0, or -errno for task_explain; the caller then discards the
 * folder.
 */
int export_store(struct task *task, const struct export_request *request,
		 const struct briefing *briefing, struct failure *why);
