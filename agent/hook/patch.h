/* Changing words of a loaded object, even read-only ones, while other threads use them. */
#pragma once

#include "agent/hook/objects.h"

/* Pages that are writable until patch_close. It starts zeroed, but for `object`. */
struct patch {
	const struct object *object;
	uintptr_t start, end;
	int protection; /* to put back; 0 if they were writable anyway */
};

/* Opens the pages of these words, which are in one segment, in place of those that were open. */
bool patch_open(struct patch *patch, void **first, void **last);
void patch_close(struct patch *patch);

/* Changes a word if it still holds `expected`. False only if it cannot be written. */
bool patch_word(struct patch *patch, void **word, void *expected, void *value);
