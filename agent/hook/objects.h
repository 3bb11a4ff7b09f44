/* The ELF tables of a loaded object. They hold for as long as it stays loaded. */
#pragma once

#include <link.h>
#include <stdbool.h>

struct gnu_hash {
	uint32_t bucket_count, first_hashed, filter_words, filter_shift;
	uint64_t filter[]; /* then the buckets, and then the chains */
};

struct object {
	uintptr_t base;
	const char *path; /* empty for the program */
	const Elf64_Phdr *segments;
	size_t segment_count;
	const Elf64_Sym *symbols;
	const uint16_t *versions;
	const char *names;
	const struct gnu_hash *gnu_hash;
	const uint32_t *classic_hash;
	const Elf64_Rela *data_relocations, *call_relocations;
	size_t data_count, call_count;
	size_t relative_count; /* the first of the data's, which name no symbol */
};

struct object object_from(const struct dl_phdr_info *loaded);

/* The segment that holds an address, or NULL. */
const Elf64_Phdr *object_segment(const struct object *object, const void *address);

bool is_agent(const struct object *object);
bool is_agents_code(const void *address);

uint32_t hash_symbol_name(const char *name);

/* False if the object surely defines no name with this hash. That settles most in a few steps. */
static inline bool may_define(const struct gnu_hash *gnu, uint32_t hash)
{
	const uint64_t word = gnu->filter[hash / 64 & (gnu->filter_words - 1)];

	return word >> hash % 64 & 1 && word >> (hash >> gnu->filter_shift) % 64 & 1;
}

/* Walks the object's definitions of a name, one for each version. Start with `after` NULL. */
const Elf64_Sym *next_definition(const struct object *object, const char *name, uint32_t hash,
				 const Elf64_Sym *after);

/* The address of its definition of a name, in the default version; or NULL. */
void *object_export(const struct object *object, const char *name);

/* A word that the loader fills with a symbol's address. */
struct import {
	void **slot;
	const Elf64_Sym *symbol;
	const char *name;
};

/* `cursor` starts at 0. */
bool next_import(const struct object *object, size_t *cursor, struct import *import);

/* The first definition of a name in any object of the program's namespace, even a local one. */
void *any_export(const char *name);
