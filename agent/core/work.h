/* A device's work as an event, for every GPU runtime. */
#pragma once

#include "agent/core/emit.h"

/* What a kernel or a copy is. */
struct agent_work {
	enum event_type type; /* EVENT_KERNEL or EVENT_COPY */
	uint32_t name;
	union {
		struct {
			size_t grid[3], block[3];
			int32_t function_type;
		};
		struct {
			enum copy_kind kind;
			size_t bytes;
		};
	};
};

static inline enum copy_kind gpu_copy_kind(bool from_device, bool to_device)
{
	if (from_device)
		return to_device ? COPY_D2D : COPY_D2H;
	return to_device ? COPY_H2D : COPY_H2H;
}

/* Where and when it ran. */
struct work_run {
	uint32_t tid;  /* that launched it */
	uint32_t call; /* the name of that call, for its site; or NAME_NONE */
	enum timing timing;
	int64_t device, queue, corr;
	int64_t graph; /* or command buffer; 0 is none */
	uint64_t start, end;
};

/* As agent_emit. */
void agent_emit_work(struct agent_thread *thread, enum api api, unsigned flags,
		     const struct agent_work *work, const struct work_run *run);
