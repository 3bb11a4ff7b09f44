/* A profiler of the program's own, which reaches CUPTI by dlopen. */
#pragma once

#include "tests/apps/cuda/script.h"

/* profile STEP: returns CUPTI's answer, or for `flush` how many kernels it has been given so far.
 */
long profile(const struct line *line);
