/*
 * A program or a library: what its symbols and debug information say of an address. Addresses are
 * the file's own, as addr2line takes them. All that is returned lasts until we exit.
 */
#pragma once

#include <elfutils/libdw.h>
#include <stdbool.h>
#include <stdint.h>

#include "lib/base/buffer.h"

struct binary;

struct frame {
	const char *function; /* qualified, without parameters; or empty */
	const char *file;     /* its path, or empty */
	unsigned line;
	const char *symbol; /* what the linker calls the function, or empty */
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

/* For its unwind tables. It is placed at the file's own addresses. */
struct Dwfl_Module *binary_module(const struct binary *binary);

/* For a return address, pass the one before it: that lies in the call. */
struct frames binary_frames(struct binary *binary, uint64_t address);

/* By the symbols alone, which is far cheaper at first. Or empty. */
const char *binary_function_at(struct binary *binary, uint64_t address);

/* False if the debug information has no function there. */
bool binary_function(struct binary *binary, uint64_t address, Dwarf_Die *function);

/* A function's address, which is 0 if it is only imported. NULL if the name is unknown. */
const uint64_t *binary_symbol(struct binary *binary, const char *name);

/* Whether any function's symbol contains this text. */
bool binary_has_symbol_with(struct binary *binary, const char *text);

/* Its content, or NULL. */
const char *binary_section(const struct binary *binary, const char *name, size_t *size);
