/* The modes of lib/counters/gpu.h. Each returns the exit status. */
#pragma once

#include "lib/base/failure.h"
#include "lib/counters/gpu.h"

int serve_health(void);
int serve_count(void);
int serve_list(void);

/* Marks the rows of gpu_counters that the first GPU has. Returns 0, or -errno with the reason. */
int find_gpu_counters(bool *is_offered, struct failure *why);
