/* Turning a store into other tools' formats. */
#pragma once

#include "lib/store/store.h"
#include "lib/timeline/task.h"

/*
 * Writes each format that the task asks for into its folder, from one snapshot of the store.
 * Returns 0, or -errno with the reason; the caller then discards the folder.
 */
int export_store(struct export_task *task, struct store *store, struct failure *why);
