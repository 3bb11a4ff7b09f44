/* The stacks of a session's threads at one moment, as plain data. */
#pragma once

#include "lib/base/buffer.h"
#include "lib/store/name_pool.h"

#define STACK_DEPTH_MAX 1024

enum frame_owner {
	FRAME_OTHER,   /* the system's libraries, and installed packages */
	FRAME_OWN,     /* the program's */
	FRAME_RUNTIME, /* a traced runtime's, or its bindings' */
	FRAME_OWNER_COUNT
};

struct stack_frame {
	const struct name *function;
	const struct name *place; /* FILE:LINE, or else LIBRARY+0xOFFSET; empty for a remark */
	enum frame_owner owner;
};

struct thread_stack {
	int32_t tid;
	bool is_main;
	bool is_running;
	bool is_unread; /* its frames are only what the agent knows */
	const struct name *name;
	struct stack_frame *frames; /* innermost first */
	size_t depth;
};

struct process_stacks {
	struct process_info info;   /* a helper that never joined has its rank's key */
	bool is_helper;		    /* it descends from another process of its rank */
	const struct name *problem; /* what could not be read and how to allow it, or empty */
	struct thread_stack *threads;
	size_t thread_count;
};

/* All names are from `names`, so equal text is one pointer. A zeroed set is empty. */
struct stack_set {
	struct name_pool names;
	struct process_stacks *processes;
	size_t process_count;
	struct buffer caveats; /* whole lines, on nodes that could not be read */
};

void stacks_free(struct stack_set *set);

/* The `stacks` file. */
void stacks_render(const struct stack_set *set, struct buffer *out);

/*
 * Gives up to `most` of the program's own frames, innermost first, in a thread of the process with
 * this key. A `tid` of 0 is its main thread. Returns how many: 0 if it could not be read.
 */
size_t stacks_own_frames(const struct stack_set *set, uint64_t key, int32_t tid,
			 struct stack_frame *frames, size_t most);

/*
 * If that thread waits for a batch from a PyTorch DataLoader: the program's frames in a worker that
 * is making one, and the worker's pid. Returns how many frames, or 0.
 */
size_t stacks_loader_frames(const struct stack_set *set, uint64_t key, int32_t tid,
			    struct stack_frame *frames, size_t most, int32_t *pid);

/* Appends a form that stacks_merge reads, also in a later release. */
void stacks_encode(const struct stack_set *set, struct buffer *out);

/* Adds the processes that `bytes` hold. Returns 0 or -EBADMSG. No content can harm it. */
int stacks_merge(struct stack_set *set, const void *bytes, size_t size);
