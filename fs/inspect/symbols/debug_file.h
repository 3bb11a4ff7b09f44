/* Finding a binary's separate debug file, on this machine only. */
#pragma once

#include <libelf.h>

/* By its build id, then its debug link; under `root`, then ours. -1 if there is none, or no need.
 */
int debug_file_open(Elf *binary, const char *path, int root);

/* Opens a regular file to read, by its absolute path under `root` or else our own. Or gives -1. */
int open_regular(int root, const char *path);

/* Or NULL. */
Elf_Scn *section_named(Elf *elf, const char *name);
