/* The names of Python's functions and files. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#define UTF8_BYTES_MAX 4 /* of a character */

/* Writes a str's characters, which have `width` bytes each: 1, 2 or 4. Returns where the NUL is. */
char *name_to_utf8(char *out, const void *characters, size_t length, unsigned width);

/* Whether a program or library of this name holds an interpreter and nothing else. */
bool name_is_interpreter(const char *name);

/* Whether a code's file is neither the standard library's nor an installed package's. */
bool name_is_own_file(const char *file);

/* Where torch.compile writes the code that it generates. */
#define INDUCTORS_FOLDER "/torchinductor_"
