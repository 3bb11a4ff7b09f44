/* Replays the ranks' steps as if MPI buffered nothing, and reports where they would deadlock. */
#pragma once

#include "lib/mistakes/judge/trial.h"

/* It also compares the datatypes of the messages that it pairs. */
void judge_steps(const struct hearing *hearing);
