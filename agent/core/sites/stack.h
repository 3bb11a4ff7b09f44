/* Stepping up the calling thread's stack. No rule, however wrong, can make it fault. */
#pragma once

#include "agent/core/base/state.h"
#include "agent/core/sites/cfi.h"

/* The registers of a frame that has made a call. */
struct stack_cursor {
	uintptr_t return_address, stack_pointer, frame_pointer;
};

/* The part of the thread's own stack that is known to be readable. */
struct stack_span {
	uintptr_t low, size;
};
extern AGENT_LOCAL _Thread_local struct stack_span known_stack;

/* For a word outside it: deeper than before, on a coroutine's stack, or nowhere. */
bool stack_word_is_readable(uintptr_t address);

AGENT_INLINE uintptr_t without_signature(uintptr_t return_address)
{
#ifdef __aarch64__
	return return_address & ((UINT64_C(1) << 48) - 1);
#else
	return return_address;
#endif
}

static inline __attribute__((no_sanitize("address", "thread"))) bool stack_read(uintptr_t address,
										uintptr_t *word)
{
	if (caa_unlikely(address % sizeof(*word) ||
			 (address - known_stack.low >= known_stack.size &&
			  !stack_word_is_readable(address))))
		return false;
	*word = *(const uintptr_t *)address;
	return true;
}

/* Moves to the caller's frame. False if there is no way on. */
AGENT_INLINE bool stack_step(struct stack_cursor *at, const struct frame_rule *rule)
{
	const uintptr_t top =
		(rule->from == FROM_FRAME_POINTER ? at->frame_pointer : at->stack_pointer) +
		(uintptr_t)rule->size;

	if (rule->from == FROM_NOWHERE || top <= at->stack_pointer ||
	    !stack_read(top + (uintptr_t)rule->return_offset, &at->return_address) ||
	    (rule->frame_pointer_offset &&
	     !stack_read(top + (uintptr_t)rule->frame_pointer_offset, &at->frame_pointer)))
		return false;
	at->return_address = without_signature(at->return_address);
	at->stack_pointer = top;
	return true;
}
