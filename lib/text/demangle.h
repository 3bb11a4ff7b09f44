/* C++ names as their programmers wrote them. */
#pragma once

#include "lib/abi/limits.h"

#define DEMANGLED_BYTES_MAX (4 * LIMIT_NAME_BYTES)

/*
 * The whole name, which the caller frees. NULL if it is not a mangled name, is longer than
 * LIMIT_NAME_BYTES, has over 1,000 levels or arguments in a list, or would take more than
 * DEMANGLED_BYTES_MAX or a tenth of a second to spell out. Any bytes are safe, on any thread.
 */
char *demangle(const char *name);

/* The same without the parameters and the result's type. */
char *demangle_function(const char *name);
