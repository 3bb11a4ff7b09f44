/* Turning a store into other tools' formats. */
#pragma once

#include "lib/ctl/formats.h"
#include "lib/timeline/task.h"

/*
 * Writes each format into the task's folder, which is empty, from one snapshot of its store.
 * Returns 0, or -errno for task_explain; the caller then discards the folder.
 */
int export_store(struct task *task, const struct export_request *request, struct failure *why);
