/* Leaving the last of a filesystem's space to others. */
#pragma once

#include <stdint.h>

/*
 * What may still be written under `path`: its free space, less a reserve of 2% of the filesystem,
 * at most 1 GiB. UINT64_MAX where the filesystem does not say.
 */
uint64_t space_available(const char *path);

/* The size of the filesystem, or UINT64_MAX if it does not say. */
uint64_t space_total(const char *path);
