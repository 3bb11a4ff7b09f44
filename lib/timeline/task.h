/* One export: what was asked, where it goes, how far it has come and how much disk it may take. */
#pragma once

#include "lib/ctl/formats.h"

struct export_task {
	const struct export_request *request;
	const char *session; /* a valid session name */
	int64_t epoch_ns;    /* Unix time of ts 0 */
	const char *folder;  /* empty at first; it takes the results and the scratch file */
	/* May be NULL. False cancels the export. */
	bool (*progress)(const void *context, int thousandths);
	const void *context;

	/* The rest is the export's own. */
	unsigned effort_done, effort_now, effort_total;
	uint64_t spare_bytes;
};

void task_begin(struct export_task *task, unsigned effort_total);
void task_begin_stage(struct export_task *task, unsigned effort);

/* Reports how much of the stage is done. Returns 0, -ECANCELED or -ENOSPC. */
int task_advance(const struct export_task *task, uint64_t done, uint64_t total);

/* How many more bytes the export may write. */
uint64_t task_room(const struct export_task *task);
