/* A function's name, as a person would give it. */
#pragma once

#include <elfutils/libdw.h>

/* Demangled, and without parameters or the compiler's suffixes. It lasts until we exit. */
const char *function_of_symbol(const char *symbol);

/* The same, of a function or an inlined copy; `symbol` is the one at its address, or NULL. */
const char *function_of_die(Dwarf_Die *die, const char *symbol);

/* What the linker calls it, or "". */
const char *symbol_of_die(Dwarf_Die *die);
