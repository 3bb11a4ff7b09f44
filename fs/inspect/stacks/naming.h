/* From a thread's native and Python frames to what a person is shown. */
#pragma once

#include "fs/inspect/stacks/thread.h"
#include "lib/stacks/stacks.h"

#define TOO_DEEP "[too deep]"

/* Its texts last at least until the program's next survey. */
struct named_frame {
	const char *function;
	const char *place; /* a Python frame has its file here, and `line` beside it */
	int32_t line;
	enum frame_owner owner;
};

struct named_stack {
	struct named_frame frames[STACK_DEPTH_MAX]; /* innermost first */
	size_t depth;
};

enum detail {
	DETAIL_ALL,
	/* For samples. Only the program's own code gets lines, and each function has one name. */
	DETAIL_FUNCTIONS,
};

void name_stack(const struct program *program, const struct thread *thread,
		const struct native_stack *native, enum detail detail, struct named_stack *named);

/* Replaces `out` with the frame's FILE:LINE or the like, and returns that. */
const char *frame_place(const struct named_frame *frame, struct buffer *out);
