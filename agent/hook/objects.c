#include "agent/hook/objects.h"

#include <string.h>

#include "agent/core/base/guest.h"

#define NOT_DEFAULT_VERSION 0x8000

#ifdef __aarch64__
#define FILLS_ADDRESS(type) \
	((type) == R_AARCH64_JUMP_SLOT || (type) == R_AARCH64_GLOB_DAT || (type) == R_AARCH64_ABS64)
#else
#define FILLS_ADDRESS(type) \
	((type) == R_X86_64_JUMP_SLOT || (type) == R_X86_64_GLOB_DAT || (type) == R_X86_64_64)
#endif

const Elf64_Phdr *object_segment(const struct object *object, const void *address)
{
	for (size_t i = 0; i < object->segment_count; i++) {
		const Elf64_Phdr *segment = &object->segments[i];

		if (segment->p_type == PT_LOAD &&
		    (uintptr_t)address - object->base - segment->p_vaddr < segment->p_memsz)
			return segment;
	}
	return NULL;
}

bool is_agent(const struct object *object)
{
	return object_segment(object, (const void *)is_agent);
}

bool is_agents_code(const void *address)
{
	extern const char __ehdr_start[] __attribute__((visibility("hidden")));
	extern const char __etext[] __attribute__((visibility("hidden")));

	return (const char *)address >= __ehdr_start && (const char *)address < __etext;
}

/* The loader has added the base to a table's address, unless the dynamic section is read-only. */
static const void *table_at(const struct object *object, uintptr_t value)
{
	return (const void *)(object_segment(object, (const void *)value) ? value
									  : object->base + value);
}

static void read_dynamic_section(struct object *object, const Elf64_Dyn *entry)
{
	for (; entry->d_tag != DT_NULL; entry++) {
		const uint64_t value = entry->d_un.d_val;

		if (entry->d_tag == DT_SYMTAB)
			object->symbols = table_at(object, value);
		else if (entry->d_tag == DT_VERSYM)
			object->versions = table_at(object, value);
		else if (entry->d_tag == DT_STRTAB)
			object->names = table_at(object, value);
		else if (entry->d_tag == DT_GNU_HASH)
			object->gnu_hash = table_at(object, value);
		else if (entry->d_tag == DT_HASH)
			object->classic_hash = table_at(object, value);
		else if (entry->d_tag == DT_RELA)
			object->data_relocations = table_at(object, value);
		else if (entry->d_tag == DT_JMPREL)
			object->call_relocations = table_at(object, value);
		else if (entry->d_tag == DT_RELASZ)
			object->data_count = value / sizeof(Elf64_Rela);
		else if (entry->d_tag == DT_PLTRELSZ)
			object->call_count = value / sizeof(Elf64_Rela);
		else if (entry->d_tag == DT_RELACOUNT)
			object->relative_count = value;
	}
}

struct object object_from(const struct dl_phdr_info *loaded)
{
	struct object object = {.base = loaded->dlpi_addr,
				.path = loaded->dlpi_name,
				.segments = loaded->dlpi_phdr,
				.segment_count = loaded->dlpi_phnum};

	for (size_t i = 0; i < object.segment_count; i++)
		if (object.segments[i].p_type == PT_DYNAMIC)
			read_dynamic_section(
				&object, (const void *)(object.base + object.segments[i].p_vaddr));
	return object;
}

uint32_t hash_symbol_name(const char *name)
{
	uint32_t hash = 5381;

	for (; *name; name++)
		hash = hash * 33 + (unsigned char)*name;
	return hash;
}

/* The symbol after `index` in the name's hash chain, where 0 stands for both its ends. */
static uint32_t next_in_gnu_chain(const struct gnu_hash *gnu, uint32_t hash, uint32_t index)
{
	const uint32_t *buckets = (const uint32_t *)(gnu->filter + gnu->filter_words);
	const uint32_t *hashes = buckets + gnu->bucket_count; /* an odd one ends its chain */

	do {
		if (index && hashes[index - gnu->first_hashed] & 1)
			return 0;
		index = index ? index + 1 : buckets[hash % gnu->bucket_count];
	} while (index && (hashes[index - gnu->first_hashed] ^ hash) > 1);
	return index;
}

static uint32_t next_in_classic_chain(const uint32_t *table, const char *name, uint32_t index)
{
	const uint32_t bucket_count = table[0], *buckets = table + 2;
	uint32_t hash = 0;

	if (index || !bucket_count)
		return index ? buckets[bucket_count + index] : 0;
	for (; *name; name++) {
		hash = (hash << 4) + (unsigned char)*name;
		hash = (hash ^ (hash >> 24 & 0xf0)) & 0x0fffffff;
	}
	return buckets[hash % bucket_count];
}

const Elf64_Sym *next_definition(const struct object *object, const char *name, uint32_t hash,
				 const Elf64_Sym *after)
{
	uint32_t index = after ? (uint32_t)(after - object->symbols) : 0;

	if (object->gnu_hash ? !may_define(object->gnu_hash, hash) : !object->classic_hash)
		return NULL;
	while ((index = object->gnu_hash
				? next_in_gnu_chain(object->gnu_hash, hash, index)
				: next_in_classic_chain(object->classic_hash, name, index))) {
		const Elf64_Sym *symbol = &object->symbols[index];

		if (symbol->st_shndx != SHN_UNDEF && !strcmp(object->names + symbol->st_name, name))
			return symbol;
	}
	return NULL;
}

void *object_export(const struct object *object, const char *name)
{
	const uint32_t hash = hash_symbol_name(name);
	const Elf64_Sym *symbol = NULL;

	do
		symbol = next_definition(object, name, hash, symbol);
	while (symbol && object->versions &&
	       object->versions[symbol - object->symbols] & NOT_DEFAULT_VERSION);
	if (!symbol || ELF64_ST_TYPE(symbol->st_info) == STT_GNU_IFUNC)
		return NULL;
	return (void *)(object->base + symbol->st_value);
}

bool next_import(const struct object *object, size_t *cursor, struct import *import)
{
	while (object->relative_count + *cursor < object->data_count + object->call_count) {
		const size_t i = object->relative_count + (*cursor)++;
		const Elf64_Rela *relocation =
			i < object->data_count ? &object->data_relocations[i]
					       : &object->call_relocations[i - object->data_count];
		const uintptr_t slot = object->base + relocation->r_offset;

		if (!FILLS_ADDRESS(ELF64_R_TYPE(relocation->r_info)) || relocation->r_addend ||
		    slot % sizeof(void *))
			continue;
		import->slot = (void **)slot;
		import->symbol = &object->symbols[ELF64_R_SYM(relocation->r_info)];
		import->name = object->names + import->symbol->st_name;
		return true;
	}
	return false;
}

struct search {
	const char *name;
	void *found;
};

static int search_object(struct dl_phdr_info *loaded, size_t size, void *argument)
{
	const struct object object = object_from(loaded);
	struct search *search = argument;

	(void)size;
	search->found = object_export(&object, search->name);
	return search->found != NULL;
}

void *any_export(const char *name)
{
	struct search search = {.name = name};

	each_loaded_object(search_object, &search);
	return search.found;
}
