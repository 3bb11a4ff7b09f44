/* Whom a call waits for where it does not say. All of this is inference, and `hang` says so. */
#pragma once

#include "lib/waits/graph.h"

/* Finds the ranks that are likeliest to hold up the job's blind waits, if it has any. */
void find_suspects(struct job *job);

/* Leads a blind wait to them, or else to the unknown. All other waits must have their edges. */
void connect_blind_wait(struct job *job, struct wait *wait);
