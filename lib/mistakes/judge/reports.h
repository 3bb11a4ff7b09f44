/* Errors and leaks: what a rank tells of itself. */
#pragma once

#include "lib/mistakes/judge/trial.h"

void judge_reports(const struct hearing *hearing);
