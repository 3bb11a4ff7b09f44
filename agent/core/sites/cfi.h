/*
 * Reading .eh_frame. Other unwinders allocate, lock, trust the stack, and cost a microsecond a
 * frame. This reads an address's rule once, and knows only the simple rules that compilers give
 * wrappers.
 */
#pragma once

#include "agent/core/sites/image.h"

/* Where a function keeps its caller's registers, while it makes one particular call. */
struct frame_rule {
	enum {
		FROM_NOWHERE, /* the stack ends here, or the rule is not a simple one */
		FROM_STACK_POINTER,
		FROM_FRAME_POINTER,
	} from;
	int32_t size; /* added to that, it gives the caller's stack pointer; */
	/* and from there these lead to the saved words. The second is 0 if it was not saved. */
	int32_t return_offset, frame_pointer_offset;
};

/* It reads nothing outside the image, whatever that holds. */
struct frame_rule cfi_rule(const struct image *image, uintptr_t return_address);
