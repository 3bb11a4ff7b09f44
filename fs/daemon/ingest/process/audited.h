/* What the search for mistakes needs of a process, and no event tells. */
#pragma once

#include "fs/daemon/ingest/process/process.h"

struct audit;

/* Before each drain. The first call gives it its `auditee`. */
void process_refresh_audit(struct process *process, struct audit *audit);

/* Shows the audit the collectives that its threads are in, and the receives that they await. */
void process_show_audit(struct process *process);

/* Of one that has ended: whether that was in MPI_Abort, or in the handler of an error. */
bool process_was_aborting(const struct process *process);

/* After its last event. */
void process_end_audit(struct process *process, bool has_died);
