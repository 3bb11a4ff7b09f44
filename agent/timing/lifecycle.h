/* Registering a runtime's timing with the core. */
#pragma once

#include "agent/timing/timing.h"

/* Has the runtime told of forks and detaches. */
void gpu_enlist(struct gpu_runtime *runtime);

/* Has it polled too, and read at exit. */
void gpu_start_collecting(struct gpu_runtime *runtime);
