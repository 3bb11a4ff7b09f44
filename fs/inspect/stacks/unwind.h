/*
 * From a thread's registers to its frames. libdw reads the tables, but its own unwinder needs every
 * register, reads them anew for each process, and is too slow for sampling.
 */
#pragma once

#include "fs/inspect/stacks/arch.h"
#include "fs/inspect/stacks/space.h"

#define NATIVE_DEPTH_MAX 512

enum stack_end {
	END_OUTERMOST,
	END_LOST,	    /* the tables or the memory lead no further */
	END_LACKS_REGISTER, /* with all registers it would go on */
	END_TOO_DEEP,
};

struct native_stack {
	struct {
		uint64_t pc, sp;
		struct spot *spot; /* of the call, in all but the innermost; or NULL */
	} frames[NATIVE_DEPTH_MAX];
	size_t depth;
	enum stack_end end;
	bool outran_copy; /* it goes on beyond the copy */
};

/* The bytes from a thread's stack pointer up, as they were when its registers were read. */
struct stack_copy {
	const uint8_t *bytes;
	size_t size;
	bool is_all; /* it is too old for the rest to be read now */
};

void unwind(struct space *space, const struct machine_state *state, struct stack_copy copy,
	    struct native_stack *stack);
