/* The store's insides, shared by the files of this folder. */
#pragma once

#include <limits.h>

#include "lib/base/map.h"
#include "lib/store/store.h"

#define SEGMENT_SUFFIX ".blocks"
#define TRIMMED_SUFFIX ".trimmed"
#define CACHE_SUFFIX ".cache"

struct store {
	char *path;
	store_damage_fn *on_damage;
	void *context;
	int append_fd; /* of the last segment, or -1 */
	bool wants_new_segment;
	uint64_t reserve;      /* what store_reserve was last asked for */
	uint64_t reserved_end; /* the offset up to which the last segment's space is set aside */

	pthread_mutex_t lock; /* guards what follows, and each segment's changing members */
	struct segment **segments;
	size_t count;
	uint64_t end_sequence;
	struct map gaps; /* those that have been reported */
	uint64_t damaged_events, newer_events;
};

struct segment_path {
	char text[PATH_MAX];
};
struct segment_path segment_path(const struct store *store, uint64_t first_sequence,
				 const char *suffix);

/* With one reference, for the store. */
struct segment *segment_new(uint64_t first_sequence);

/* A trimmed segment's files go with its last reference. */
void segment_release(struct store *store, struct segment *segment);

/* Counts and logs, once, the damaged or newer events before `end_sequence`. */
void store_report_gap(struct store *store, enum store_item item, uint64_t end_sequence,
		      uint64_t count);

/*
 * Finds the first good header at or after *offset in a file of `size` bytes. Returns 1 and sets
 * *offset, 0 if there is none, or -errno.
 */
int segment_find_block(int fd, uint64_t size, uint64_t *offset, struct block_header *header);

struct json_cache *json_cache_new(void);
void json_cache_free(struct json_cache *cache);
