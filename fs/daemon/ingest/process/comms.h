/*
 * `comm` events, made from a process's page. So a communicator is described whenever it was made,
 * and can be described again before `keep` trims its event.
 */
#pragma once

#include "fs/daemon/ingest/process/process.h"

/*
 * Gives the next communicator from `*slot` on that is not recorded as it now is, and takes it for
 * recorded. False if there is none. Only if it `repeats` does it give those that were renewed.
 */
bool process_next_new_comm(struct process *process, bool repeats, uint32_t *slot,
			   struct event *event);

/* Makes those that were recorded due again. */
void process_renew_comms(struct process *process);

/* Adds those that it has open, with a struct comm_id for the key. */
void process_list_comms(const struct process *process, struct map *open);
