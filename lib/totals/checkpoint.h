/* A summary in a file, with the place in the store that it reaches. See docs/store.md. */
#pragma once

#include "lib/store/store.h"
#include "lib/totals/summary.h"

/* `summary` is in its stored form. */
void checkpoint_pack(const struct buffer *summary, struct store_cursor end, struct buffer *out);

/*
 * Appends the stored form of these parts, and unpacks little more than those. Returns 0, -EBADMSG
 * for damage, or -EPROTONOSUPPORT for a newer version. No content can harm it.
 */
int checkpoint_unpack(const void *bytes, size_t size, unsigned parts, struct buffer *summary,
		      struct store_cursor *end);

/* The same through a file, which is replaced whole. Each may also return another -errno. */
int checkpoint_write(const char *path, const struct buffer *summary, struct store_cursor end);
int checkpoint_read(const char *path, unsigned parts, struct buffer *summary,
		    struct store_cursor *end);
