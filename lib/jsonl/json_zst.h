/* The content of events.zst: a snapshot as compressed JSON Lines, made on demand and cached. */
#pragma once

#include <sys/types.h>

#include "lib/jsonl/json.h"

/* A frame's text stays in the processor's cache between formatting and compression. */
#define FRAME_TEXT_BYTES (256 * KIB)
#define FRAME_LEVEL 1

struct json_zst;

/* A snapshot of the store as it is now. One thread at a time may use it. */
struct json_zst *json_zst_open(struct store *store, struct roster_source roster);
void json_zst_close(struct json_zst *file);

/* Returns the bytes read, 0 at the end, or -errno. */
ssize_t json_zst_read(struct json_zst *file, void *bytes, size_t size, uint64_t offset);

/*
 * Gives the size, for which all must have been compressed once. Returns 0, -errno, or -EAGAIN with
 * the size so far if that takes longer than `patience_ns`; a later call goes on from there.
 */
int json_zst_size(struct json_zst *file, int64_t patience_ns, uint64_t *size);
