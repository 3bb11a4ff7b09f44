/* The places in a process's name log, from their entries to their sites. See lib/abi/sites.h. */
#pragma once

#include "fs/daemon/ingest/process/process.h"

/* Puts a new NAME_PLACE to the symbolizer. */
void process_ask_place(struct process *process, uint32_t id);

/* Tells the agent the answers that have come. Not while records are being taken. */
void process_take_answers(struct process *process);

/* Whether its rings can be left for now, for the sake of answers that are about to come. */
bool process_awaits_answers(struct process *process);

/*
 * Gives a name the site and function of a NAME_PLACE. It waits for them unless that puts events at
 * risk, or the symbolizer is late. False if they are only a guess.
 */
bool process_find_site(struct process *process, uint32_t place, struct sited_name *sited);
