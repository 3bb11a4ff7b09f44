/* Kernels and copies, on the thread that submits them. */
#pragma once

#include "agent/timing/timing.h"

#define GPU_UNKNOWN_KERNEL "(unknown)"

struct gpu_kernel {
	const void *handle;
	uint32_t name; /* NAME_NONE if it is not known */
	void *stream;
	uint32_t grid[3], block[3];
	int32_t function_type;
	/* Has the runtime load the kernel's code, which it would else do between the markers. */
	void (*load)(const void *handle);
};

struct gpu_copy {
	enum copy_kind kind;
	size_t bytes;
};

/* One piece of work, from before its call to after it. */
struct gpu_work {
	bool recorded;
	bool runs; /* a capturing stream only notes it */
	void *stream;
	struct gpu_queue *queue;
	struct gpu_pair *pair; /* NULL if the host times it */
	struct gpu_record record;
};

static inline struct gpu_copy gpu_copy_of(enum copy_kind kind, size_t bytes)
{
	return (struct gpu_copy){kind, bytes};
}

/* Each goes before the real call. gpu_kernel_begin also serves subscribers and `delay kernel`. */
void gpu_kernel_begin(struct gpu_runtime *runtime, struct gpu_call *call, struct gpu_work *work,
		      const struct gpu_kernel *kernel);
void gpu_graph_begin(struct gpu_runtime *runtime, struct gpu_call *call, struct gpu_work *work,
		     const void *graph, void *stream);
/* `copy` counts only if gpu_call_stamp returns true. Without `queued` the host times it. */
void gpu_copy_begin(struct gpu_runtime *runtime, struct gpu_call *call, struct gpu_work *work,
		    struct gpu_copy copy, void *stream, bool queued);

/* After the real call. Work that failed leaves no event. */
void gpu_work_end(struct gpu_runtime *runtime, struct gpu_call *call, struct gpu_work *work,
		  bool succeeded);

void gpu_graph_destroyed(struct gpu_runtime *runtime, const void *graph);
