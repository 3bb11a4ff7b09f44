/* The alerts on a job's processes: the first that fails, and those that never join. */
#pragma once

#include "fs/daemon/cluster/view.h"
#include "lib/waits/alarms/deaths.h"

/* Both are called without any lock, with the processes of all the job's attempts. */

/* Unless it `may_wait` for the victims, it raises at once. Returns whether it does wait. */
bool raise_deaths(struct session *session, const struct company *job, bool is_local, bool may_wait);

void raise_absent_ranks(struct session *session, const struct company *job,
			const struct nodes_survey *nodes);

/* Whether every rank of the job has a process among these, which is not detached. */
bool has_all_ranks(const struct company *company);
int32_t world_size_of(const struct company *company);
