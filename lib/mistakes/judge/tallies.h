/* What the nodes' counts of messages and collectives show, once they are added up. */
#pragma once

#include "lib/mistakes/judge/trial.h"
#include "lib/waits/unreceived.h"

void judge_tallies(const struct hearing *hearing);

/* Appends what is unreceived by the notes of one job's tallies. */
void tallies_unreceived(const struct note *const *notes, size_t count, struct unreceived *out);
