/* A kernel, copy or command buffer, from its launch until it is collected. */
#pragma once

#include "agent/core/work.h"
#include "agent/opencl/call.h"

/* The work in a command buffer. It no longer changes once the buffer can be enqueued. */
struct opencl_batch {
	_Atomic size_t users; /* the buffer and its replays; the last one frees it */
	int64_t id;
	size_t count, capacity;
	struct agent_work *work;
};

struct opencl_command {
	cl_event event; /* the agent holds one reference */
	cl_int status;	/* as last seen */
	uint32_t tid;
	uint64_t age;	  /* ticks at its launch */
	int64_t launched; /* monotonic ns; 0 if it is not recorded */
	int64_t corr;
	/* Once it is complete: on the device's clock, or with `on_host` only an end, in ns. */
	int64_t queued, start, end;
	bool on_host;
	_Atomic int64_t *host_end;  /* where a callback puts the time, without profiling */
	struct opencl_batch *batch; /* if set, `work` only names its first kernel */
	struct agent_work work;
};

/* Makes the call ask for an event, through `event`, which is the wrapper's own parameter. */
void opencl_command_prepare(struct opencl_call *call, cl_command_queue queue, cl_event **event,
			    bool blocks);

/* Follows what the call has enqueued, if it is traced. `command` is zeros but for work and batch.
 */
void opencl_command_follow(struct opencl_call *call, struct opencl_command *command);

/* Looks at its event, and reads its times if it is complete. Returns whether it has ended. */
bool opencl_command_update(struct opencl_command *command);

/* How many events it stands for. */
size_t opencl_command_events(const struct opencl_command *command);

/* Gives up all that it holds, apart from the event. */
void opencl_command_drop(struct opencl_command *command);

void opencl_batch_release(struct opencl_batch *batch);
