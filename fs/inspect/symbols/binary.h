/*
 * A program or a library: what its symbols and debug information say of an address. Addresses are
 * the file's own, as addr2line takes them. All that is returned lasts until we exit.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "lib/base/buffer.h"

struct binary;

struct frame {
	const char *function; /* qualified, without parameters; or empty */
	const char *file;     /* its path, or empty */
	unsigned line;
	/* FILE:LINE, else FUNCTION+0xOFFSET, else LIBRARY+0xOFFSET; without folders. */
	const char *site;
};

/* Innermost first: all but the last were inlined. There is at least one. */
struct frames {
	struct frame *list;
	size_t count;
};

/*
 * Takes over `fd`. `path` is where a process has the file, and `root` is a descriptor of that
 * process's root folder, or -1; they lead to a separate debug file. Each file is read once, however
 * often it is opened. NULL if it is no ELF file.
 */
struct binary *binary_open(int fd, const char *path, int root);

const char *binary_path(const struct binary *binary);

/* Returns its size, which is 0 for none. */
size_t binary_build_id(const struct binary *binary, const uint8_t **bytes);

/* For its unwind tables. It is placed at the file's own addresses. */
struct Dwfl_Module *binary_module(const struct binary *binary);

/* For a return address, pass the one before it: that lies in the call. */
struct frames binary_frames(struct binary *binary, uint64_t address);
