/* One process's processor counters, over all its threads. With the session's lock. */
#pragma once

#include "fs/daemon/ingest/process/process.h"
#include "fs/daemon/ingest/recorder.h"
#include "lib/ctl/command.h"

struct tallies;

/* One that cannot be opened is left out, and `alerts` says so. */
struct tallies *tallies_open(const struct process *process, const struct count_request *request);

/* Records what each has counted since the last time. */
void tallies_take(struct tallies *tallies, const struct process *process,
		  struct recorder *recorder);

void tallies_close(struct tallies *tallies);
