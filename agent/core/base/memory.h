/* The agent's own mappings. */
#pragma once

#include <stddef.h>

/* Zeroed private memory that costs nothing until it is touched; at `at`, if that is not NULL. */
void *map_sparse(void *at, size_t size);
