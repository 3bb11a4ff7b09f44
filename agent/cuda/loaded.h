/* Which libraries the process has. */
#pragma once

#include <limits.h>
#include <stdbool.h>

/* Copies the path of the first loaded library that matches a glob, if there is one. */
bool cuda_find_loaded(const char *pattern, char path[static PATH_MAX]);
