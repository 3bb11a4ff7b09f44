/* Whole reads and writes. Each returns 0 or -errno. */
#pragma once

#include <stdint.h>

#include "lib/base/buffer.h"

int write_all(int fd, const void *bytes, size_t size);
int write_all_at(int fd, const void *bytes, size_t size, uint64_t offset);

/* -ENODATA if the file ends first. */
int read_all_at(int fd, void *bytes, size_t size, uint64_t offset);

/* Appends a file to `out`; -EFBIG past `most` bytes. `dir` may be AT_FDCWD. */
int read_file(int dir, const char *path, size_t most, struct buffer *out);

#define DRAFT_SUFFIX ".new"

/* Readers, and a crash, see the old content or the new. The file is private. */
int replace_file(int dir, const char *path, const void *bytes, size_t size);

/*
 * The same for a file that must be saved even on a full disk. There it is overwritten in place,
 * if it fits the disk blocks that it has.
 */
int replace_vital_file(const char *path, const void *bytes, size_t size);

/* Sets disk space aside for an open file to grow to `size` bytes, if the filesystem can. */
void keep_room(int fd, uint64_t size);

/* As mkdir -p; `mode` is for the last folder. */
int make_folders(const char *path, unsigned mode);

/* As rm -r. It follows no link. */
int remove_tree(int dir, const char *path);

/* The names in a folder, sorted, without . and .. */
struct listing {
	char **names;
	size_t count;
};
int list_folder(int dir, const char *path, struct listing *listing);
void listing_free(struct listing *listing);

/* Never 0. */
uint64_t random_id(void);
