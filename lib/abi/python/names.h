/* The names of Python's functions and files. */
#pragma once

#include <stdbool.h>

#include "lib/base/buffer.h"

/* Appends a str's characters, which have `width` bytes each: 1, 2 or 4. */
void name_to_utf8(struct buffer *out, const void *characters, size_t length, unsigned width);

/* Whether a code's file is neither the standard library's nor an installed package's. */
bool name_is_own_file(const char *file);
