/* Reading small scattered pieces of another process's memory, many to a system call. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <string.h>
#include <sys/types.h>

#include "lib/base/buffer.h"

/* False, with errno, unless all of it was read. */
bool remote_read(pid_t pid, uint64_t address, void *bytes, size_t size);

static inline uint64_t word_at(const void *bytes, size_t offset)
{
	uint64_t word;

	memcpy(&word, (const char *)bytes + offset, sizeof(word));
	return word;
}

static inline int32_t int_at(const void *bytes, size_t offset)
{
	int32_t value;

	memcpy(&value, (const char *)bytes + offset, sizeof(value));
	return value;
}

struct piece {
	uint64_t address;
	size_t size;
	const char *bytes; /* after batch_read; NULL if it could not be read */
};

/* A zeroed batch is empty. Setting `count` to 0 empties it again. */
struct batch {
	struct piece *pieces;
	size_t count, capacity;
	struct buffer bytes;
};

void batch_add(struct batch *batch, uint64_t address, size_t size);
void batch_read(struct batch *batch, pid_t pid);
void batch_free(struct batch *batch);

/*
 * For a walk along pointers that is done again and again. Each walk begins by reading at once all
 * that the last one read, so only what is new takes a system call of its own.
 */
struct trail {
	pid_t pid;
	struct batch ahead, taken;
	size_t next; /* in `ahead` */
};

void trail_begin(struct trail *trail, pid_t pid);
bool trail_read(struct trail *trail, uint64_t address, void *bytes, size_t size);
void trail_free(struct trail *trail);
