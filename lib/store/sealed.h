/* The content of a small stored file: a magic, a version, a checksum and one zstd frame. */
#pragma once

#include "lib/base/buffer.h"

/* All append to their last argument. `magic` is four letters. */
void sealed_pack(const char *magic, const struct buffer *raw, struct buffer *out);

/* Returns 0, -EBADMSG for damage, -E2BIG past `most` bytes, or -EPROTONOSUPPORT if it is newer. */
int sealed_unpack(const char *magic, const void *bytes, size_t size, size_t most,
		  struct buffer *raw);

/* The same, but it gives the first `most` bytes of one that has more. */
int sealed_unpack_start(const char *magic, const void *bytes, size_t size, size_t most,
			struct buffer *raw);
