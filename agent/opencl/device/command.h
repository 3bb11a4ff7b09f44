/* A kernel, copy or command buffer, from its launch until it is collected. */
#pragma once

#include "agent/core/agent.h"
#include "agent/core/work.h"
#include "agent/opencl/device/api.h"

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
	uint32_t call;	  /* the name of its launch, with the site */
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

/* The execution status of an event's command, or the error in asking for it. */
cl_int opencl_event_status(cl_event event);

/* For a queue without profiling: has a callback note when the command ends. */
void opencl_command_watch_from_host(struct opencl_command *command);

/* Looks at its event, and reads its times if it is complete. Returns whether it has ended. */
bool opencl_command_update(struct opencl_command *command);

/* How many events it stands for. */
size_t opencl_command_events(const struct opencl_command *command);

/* Gives up all that it holds, apart from the event. */
void opencl_command_drop(struct opencl_command *command);

void opencl_batch_release(struct opencl_batch *batch);
