/*
 * The symbols of a program or library in another process. Those that it exports are read from its
 * memory, which is quick, and works when the file has been replaced or its server does not answer.
 */
#pragma once

#include <libelf.h>

#include "fs/inspect/procfs.h"

struct image {
	pid_t pid;
	const char *name;
	uint64_t start, end, bias;
	uint64_t symbols, names, gnu_hash, old_hash; /* the loader's tables */
	Elf *file;				     /* after image_open_program */
};

struct image_symbol {
	uint64_t address, size; /* 0 if the image does not define it */
};

/* The image that `code` is a mapping of. Returns 0 or -errno. */
int image_read(struct image *image, pid_t pid, const struct mappings *mappings,
	       const struct mapping *code);

/* For the process's program: lets image_find see the symbols that it does not export. */
void image_open_program(struct image *image);
void image_close(struct image *image);

struct image_symbol image_find(const struct image *image, const char *name);
