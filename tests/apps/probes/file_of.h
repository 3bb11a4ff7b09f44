/* The file whose code is at an address. dladdr would name the real library for one of its doors. */
#pragma once

#include <link.h>

struct file_search {
	const void *address;
	const char *path;
};

static inline int search_file(struct dl_phdr_info *object, size_t size, void *argument)
{
	struct file_search *search = argument;

	(void)size;
	for (const ElfW(Phdr) *part = object->dlpi_phdr;
	     part < object->dlpi_phdr + object->dlpi_phnum; part++)
		if (part->p_type == PT_LOAD &&
		    (size_t)search->address - object->dlpi_addr - part->p_vaddr < part->p_memsz)
			search->path = object->dlpi_name;
	return 0;
}

static inline const char *file_of(const void *address)
{
	struct file_search search = {address, "nothing"};

	dl_iterate_phdr(search_file, &search);
	return search.path;
}
