/* A process's end. What it had begun is still in its page, however it went. */
#pragma once

#include "fs/daemon/ingest/process/process.h"
#include "fs/daemon/ingest/processes.h"
#include "fs/daemon/ingest/recorder.h"

#define UNSEEN_MEANS "its last events are missing and their number is unknown"

/* Drains the process for the last time, records how it ended, and frees it. */
void end_process(struct processes *processes, struct recorder *recorder, struct process *process);
