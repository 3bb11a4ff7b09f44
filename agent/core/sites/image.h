/* The loaded program or library that holds an address on the calling thread's stack. */
#pragma once

#include <elf.h>
#include <stdbool.h>
#include <stddef.h>

struct image {
	uintptr_t base;
	const char *path; /* empty for the program */
	const Elf64_Phdr *segments;
	size_t segment_count;
};

/* False for code that was made at run time. From glibc 2.35 on, it takes no lock. */
bool image_find(uintptr_t address, struct image *image);

/* How many bytes can be read from that address on. */
size_t image_bytes_at(const struct image *image, uintptr_t address);

/* The id of its NAME_OBJECT, or NAME_NONE. */
uint32_t image_name(const struct image *image);
