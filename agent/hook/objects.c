#include "agent/hook/objects.h"

#include <string.h>

struct gnu_hash {
	uint32_t bucket_count, first_hashed, filter_words, filter_shift;
	uint64_t filter[]; /* then the buckets, and then the chains */
};

bool object_holds(const struct dl_phdr_info *object, const void *address, unsigned flags)
{
	for (size_t i = 0; i < object->dlpi_phnum; i++) {
		const Elf64_Phdr *segment = &object->dlpi_phdr[i];

		if (segment->p_type == PT_LOAD &&
		    (uintptr_t)address - object->dlpi_addr - segment->p_vaddr < segment->p_memsz)
			return (segment->p_flags & flags) == flags;
	}
	return false;
}

bool is_agent(const struct dl_phdr_info *object)
{
	static const char anchor;

	return object_holds(object, &anchor, 0);
}

static const Elf64_Dyn *dynamic_section(const struct dl_phdr_info *object)
{
	for (size_t i = 0; i < object->dlpi_phnum; i++)
		if (object->dlpi_phdr[i].p_type == PT_DYNAMIC)
			return (const void *)(object->dlpi_addr + object->dlpi_phdr[i].p_vaddr);
	return NULL;
}

static uint64_t dynamic_value(const Elf64_Dyn *entry, int64_t tag)
{
	while (entry && entry->d_tag != DT_NULL && entry->d_tag != tag)
		entry++;
	return entry && entry->d_tag == tag ? entry->d_un.d_val : 0;
}

/* The loader has added the base to these, except where the section is read-only. */
static const void *dynamic_table(const struct dl_phdr_info *object, int64_t tag)
{
	const uintptr_t value = dynamic_value(dynamic_section(object), tag);

	if (!value || object_holds(object, (const void *)value, 0))
		return (const void *)value;
	return (const void *)(object->dlpi_addr + value);
}

static const uint32_t *buckets_of(const struct gnu_hash *gnu)
{
	return (const uint32_t *)(gnu->filter + gnu->filter_words);
}

static size_t end_of_chain(const struct gnu_hash *gnu, size_t symbol)
{
	const uint32_t *chains = buckets_of(gnu) + gnu->bucket_count;

	while (!(chains[symbol - gnu->first_hashed] & 1))
		symbol++;
	return symbol + 1;
}

/* A GNU hash table has no count: the last symbol ends the chain that starts last. */
static size_t count_symbols(const struct dl_phdr_info *object)
{
	const uint32_t *classic = dynamic_table(object, DT_HASH);
	const struct gnu_hash *gnu = dynamic_table(object, DT_GNU_HASH);

	if (classic || !gnu)
		return classic ? classic[1] : 0;

	const uint32_t *buckets = buckets_of(gnu);
	uint32_t last = 0;

	for (uint32_t i = 0; i < gnu->bucket_count; i++)
		last = buckets[i] > last ? buckets[i] : last;
	return last ? end_of_chain(gnu, last) : gnu->first_hashed;
}

/* The symbols from `*first` up to the result include every one that has this name. */
static size_t find_candidates(const struct dl_phdr_info *object, const char *name, size_t *first)
{
	const struct gnu_hash *gnu = dynamic_table(object, DT_GNU_HASH);
	uint32_t hash = 5381;

	*first = 0;
	if (!gnu || !gnu->bucket_count)
		return count_symbols(object);
	for (; *name; name++)
		hash = hash * 33 + (unsigned char)*name;
	*first = buckets_of(gnu)[hash % gnu->bucket_count];
	return *first ? end_of_chain(gnu, *first) : 0;
}

const Elf64_Sym *object_export(const struct dl_phdr_info *object, const char *name)
{
	const Elf64_Sym *symbols = dynamic_table(object, DT_SYMTAB);
	const char *names = dynamic_table(object, DT_STRTAB);
	size_t i;
	const size_t end = find_candidates(object, name, &i);

	for (; symbols && names && i < end; i++)
		if (symbols[i].st_shndx != SHN_UNDEF && !strcmp(names + symbols[i].st_name, name))
			return &symbols[i];
	return NULL;
}

struct object_tables object_tables(const struct dl_phdr_info *object)
{
	const Elf64_Dyn *dynamic = dynamic_section(object);

	return (struct object_tables){
		.object = object,
		.symbols = dynamic_table(object, DT_SYMTAB),
		.symbol_count = count_symbols(object),
		.names = dynamic_table(object, DT_STRTAB),
		.data_relocations = dynamic_table(object, DT_RELA),
		.call_relocations = dynamic_table(object, DT_JMPREL),
		.data_count = dynamic_value(dynamic, DT_RELASZ) / sizeof(Elf64_Rela),
		.call_count = dynamic_value(dynamic, DT_PLTRELSZ) / sizeof(Elf64_Rela),
		.relative_count = dynamic_value(dynamic, DT_RELACOUNT),
	};
}
