/* The ELF tables of a loaded object. Use them only inside dl_iterate_phdr. */
#pragma once

#include <link.h>
#include <stdbool.h>

struct object_tables {
	const struct dl_phdr_info *object;
	const Elf64_Sym *symbols;
	size_t symbol_count;
	const char *names;
	const Elf64_Rela *data_relocations, *call_relocations;
	size_t data_count, call_count;
	size_t relative_count; /* the first of the data's, which name no symbol */
};

struct object_tables object_tables(const struct dl_phdr_info *object);

/* Whether `address` is in one of the object's segments that has all these PF_ flags. */
bool object_holds(const struct dl_phdr_info *object, const void *address, unsigned flags);

bool is_agent(const struct dl_phdr_info *object);

/* The object's own definition of a symbol that it exports, or NULL. */
const Elf64_Sym *object_export(const struct dl_phdr_info *object, const char *name);
