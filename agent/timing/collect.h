/* Turning finished work into events. */
#pragma once

#include "agent/timing/timing.h"

enum gpu_occasion {
	GPU_POLL,    /* on the agent's worker */
	GPU_RELEASE, /* the same, as the session lets go of the process */
	GPU_EXIT,    /* on the thread that exits */
};

/* Emits the work that is done. Unless it is a poll, the rest is counted as lost. */
void gpu_collect(struct gpu_runtime *runtime, enum gpu_occasion occasion);

/* Before the current device is reset, which takes its queues and markers with it. */
void gpu_before_reset(struct gpu_runtime *runtime);

/* Emits a record with the times of its call. */
void gpu_emit_host_timed(const struct gpu_runtime *runtime, struct agent_thread *thread,
			 struct gpu_record *record);
