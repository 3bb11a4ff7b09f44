/*
 * A binding's frames are the same at each call, so a few words of the stack, at offsets that have
 * been noted, can stand for the steps through them.
 */
#pragma once

#include "agent/core/sites/stack.h"
#include "agent/core/sites/table.h"

#define SHORTCUT_WORDS 12

/* Offsets are from the stack pointer of the first frame. */
struct shortcut {
	struct site_entry entry; /* of that frame's return address and a name, with no value */
	uint32_t end;	/* the offset of the program's return address; it reads no further */
	uint32_t count; /* above SHORTCUT_WORDS if there is no shortcut */
	uintptr_t
		frame_pointer; /* 1 + the first frame's, as an offset; or 0 if it does not matter */
	struct expected_word {
		uintptr_t value;
		uint32_t offset;
		int32_t mask; /* -1 if the value is an offset too, or else 0 */
	} words[SHORTCUT_WORDS];
};

/* A shortcut in the making. */
struct shortcut_draft {
	struct shortcut shortcut;
	struct stack_cursor start, at;
	uintptr_t frame_pointer_slot; /* where `at` read it, or 0 */
};

/* Notes the next step, and takes it. False if it cannot. */
bool shortcut_extend(struct shortcut_draft *draft, const struct frame_rule *rule);
void shortcut_add(struct shortcut_draft *draft, uint32_t name);

/* The return address that the steps would reach, or 0. */
static inline __attribute__((no_sanitize("address", "thread"))) uintptr_t
shortcut_take(const struct shortcut *shortcut, uintptr_t stack_pointer, uintptr_t frame_pointer)
{
	const uintptr_t depth = stack_pointer - known_stack.low;

	if (caa_unlikely(depth >= known_stack.size || depth + shortcut->end >= known_stack.size ||
			 shortcut->count > SHORTCUT_WORDS ||
			 (shortcut->frame_pointer &&
			  shortcut->frame_pointer != frame_pointer - stack_pointer + 1)))
		return 0;
	for (uint32_t i = 0; i < shortcut->count; i++) {
		const struct expected_word *word = &shortcut->words[i];

		if (caa_unlikely(
			    without_signature(*(const uintptr_t *)(stack_pointer + word->offset)) !=
			    word->value + (stack_pointer & (uintptr_t)word->mask)))
			return 0;
	}
	return without_signature(*(const uintptr_t *)(stack_pointer + shortcut->end));
}
