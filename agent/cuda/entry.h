/* The ways into the backend. */
#pragma once

#include <limits.h>
#include <stdbool.h>

/* The process uses CUDA; false if it cannot be traced. In backend.c, or else in left_out.c. */
bool cuda_start(void);

/* The program is about to use CUPTI itself: leaves it to that, for good. */
void cuda_give_way(void);

/* Copies the path of the first loaded library that matches a glob, if there is one. */
bool cuda_find_loaded(const char *pattern, char path[static PATH_MAX]);
