/* What the watcher remembers of each job from one look at the live state to the next. */
#pragma once

#include "fs/daemon/cluster/view.h"
#include "fs/daemon/watch/check.h"
#include "lib/base/map.h"

/* A zeroed one knows no job. */
struct jobs {
	struct map by_id;
	/* As of the latest look. */
	struct watched_job *list; /* those that run, and those that it found to have ended */
	size_t count;
	bool is_alarmed;  /* an alert may soon be due */
	bool has_concern; /* one may come due though no process waits, joins or ends */
};

/* Raises the alerts that are due. It is called without any lock. */
void jobs_look(struct jobs *jobs, struct session *session, const struct nodes_survey *nodes);
void jobs_free(struct jobs *jobs);
