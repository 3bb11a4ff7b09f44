/* The agent's own mappings, and its part of the process's limits. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/mman.h>
#include <sys/resource.h>

/*
 * Maps a file shared, or with an `fd` of -1 private zeros; over `at`, unless that is NULL. It costs
 * nothing until it is touched, even after mlockall(MCL_FUTURE). NULL on failure.
 */
void *map_memory(void *at, size_t size, int protection, int fd, size_t offset);

static inline void *map_sparse(size_t size)
{
	return map_memory(NULL, size, PROT_READ | PROT_WRITE, -1, 0);
}

/* Whether an aligned address is mapped, and may be read. */
bool is_readable(const void *address);

/* A soft limit; UINT64_MAX for none. */
uint64_t process_limit(int resource);

/* The address space that the page and the rings may take, out of what `ulimit -v` allows. */
static inline uint64_t memory_allowance(void)
{
	return process_limit(RLIMIT_AS) / 64;
}

/* How many slots the page has under `ulimit -v` and `ulimit -f`. The first answer stands. */
uint32_t page_slots(void);
