/* Taking events out of a process's rings, each exactly once. */
#pragma once

#include "fs/daemon/ingest/process/process.h"
#include "fs/daemon/ingest/recorder.h"

/* With `is_last`, whatever cannot be stored is counted as lost. */
void drain_process(struct recorder *recorder, struct process *process, bool is_last);
