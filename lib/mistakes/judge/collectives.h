/* Members that disagree about a collective. */
#pragma once

#include "lib/mistakes/judge/trial.h"

void judge_collectives(const struct hearing *hearing);

/* From the NOTE_PROGRESS of a communicator's members that have finished. */
void judge_progress(const struct hearing *hearing, const struct note *members, size_t count);
