/* A profiler of the program's own, which reaches CUPTI by dlopen. */
#pragma once

#include "tests/apps/cuda/script.h"

/* profile STEP: returns CUPTI's answer; `flush` its kernels so far, and `heard` its callbacks. */
long profile(const struct line *line);
