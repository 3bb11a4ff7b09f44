/* Finding and changing a loaded object's imports. Use them only inside dl_iterate_phdr. */
#pragma once

#include "agent/hook/objects.h"

/* A word that the loader fills with a symbol's address. */
struct import {
	void **slot;
	const Elf64_Sym *symbol;
	const char *name;
	bool may_be_lazy;
};

/* `cursor` starts at 0. */
bool next_import(const struct object_tables *tables, size_t *cursor, struct import *import);

/* Changes a slot if it still holds `expected`, even under RELRO, while other threads use it. */
bool replace_import(void **slot, void *expected, void *value);
