#include "agent/core/sites/shortcut.h"

static void expect(struct shortcut_draft *draft, uintptr_t slot, uintptr_t value, bool is_on_stack)
{
	struct shortcut *shortcut = &draft->shortcut;
	const uintptr_t base = draft->start.stack_pointer;

	if (slot - base > shortcut->end)
		shortcut->count = SHORTCUT_WORDS;
	if (shortcut->count < SHORTCUT_WORDS)
		shortcut->words[shortcut->count] = (struct expected_word){
			is_on_stack ? value - base : value, (uint32_t)(slot - base), -is_on_stack};
	shortcut->count++;
}

bool shortcut_extend(struct shortcut_draft *draft, const struct frame_rule *rule)
{
	struct shortcut *shortcut = &draft->shortcut;
	struct stack_cursor *at = &draft->at;
	const uintptr_t base = draft->start.stack_pointer;

	if (at->stack_pointer != base)
		expect(draft, base + shortcut->end, at->return_address, false);
	/* Such a frame's size may differ from call to call. */
	if (rule->from == FROM_FRAME_POINTER && draft->frame_pointer_slot)
		expect(draft, draft->frame_pointer_slot, at->frame_pointer, true);
	else if (rule->from == FROM_FRAME_POINTER)
		shortcut->frame_pointer = at->frame_pointer - base + 1;
	if (!stack_step(at, rule))
		return false;
	if (rule->frame_pointer_offset)
		draft->frame_pointer_slot =
			at->stack_pointer + (uintptr_t)rule->frame_pointer_offset;

	const uintptr_t end = at->stack_pointer + (uintptr_t)rule->return_offset - base;

	if (end < shortcut->end || end > UINT32_MAX)
		shortcut->count = SHORTCUT_WORDS + 1;
	shortcut->end = (uint32_t)end;
	return true;
}

void shortcut_add(struct shortcut_draft *draft, uint32_t name)
{
	struct shortcut *shortcut = &draft->shortcut;
	const size_t count = shortcut->count > SHORTCUT_WORDS ? 0 : shortcut->count;
	const int saved = errno;

	shortcut->entry = (struct site_entry){draft->start.return_address, name, NAME_NONE, NULL};
	site_add(&shortcut->entry,
		 offsetof(struct shortcut, words) + count * sizeof(*shortcut->words));
	errno = saved;
}
