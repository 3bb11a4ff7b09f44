/*
 * A file of code, with what has been learnt about each address that a stack had in it. Processes
 * that map the same file share its image, and all of it lasts until we exit.
 */
#pragma once

#include <elfutils/libdw.h>

#include "fs/inspect/procfs.h"
#include "lib/base/map.h"

/* Where the caller's value of a register is. */
struct register_rule {
	unsigned number;
	int64_t offset; /* from the CFA, unless there is an expression */
	Dwarf_Op *expression;
	size_t expression_length;
};

/* How to get from a frame to its caller's. The CFA is the caller's stack pointer. */
struct unwind_rule {
	bool is_known;
	bool is_outermost;
	bool is_signal; /* the caller was interrupted, and made no call */
	unsigned return_register;
	struct register_rule cfa; /* here the offset is from the register `number` */
	struct register_rule *saved;
	size_t saved_count;
};

/* An address in an image. */
struct spot {
	struct image *image;
	uint64_t address; /* the file's own */
	struct unwind_rule rule;
	const char *symbol;	    /* NULL until spot_symbol */
	struct named_frame *frames; /* NULL until naming.c has made them */
	size_t frame_count;
};

struct image {
	struct binary *binary; /* NULL if the file cannot be read */
	struct map spots;
	int role; /* naming.c's; 0 until then */
};

/* The image of a mapping of code. `memory` is the process's /proc/PID/mem. */
struct image *image_of(pid_t pid, int memory, const struct mappings *mappings,
		       const struct mapping *mapping);

/* What to take from an address in that mapping to get the file's own. */
uint64_t image_bias(const struct image *image, const struct mapping *mapping);

struct spot *image_spot(struct image *image, uint64_t address);

/* The function that holds it, by the symbol table; or "". */
const char *spot_symbol(struct spot *spot);

/* Where its function starts, by the unwind tables, which stripping leaves; or 0. */
uint64_t spot_function_start(const struct spot *spot);
