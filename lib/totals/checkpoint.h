/* A summary in a file, with the place in the store that it reaches. See docs/store.md. */
#pragma once

#include "lib/store/store.h"
#include "lib/totals/summary.h"

void checkpoint_encode(const struct summary *summary, struct store_cursor end, struct buffer *out);

/*
 * Returns 0 with a new summary, -EBADMSG for damage, or -EPROTONOSUPPORT for a newer version.
 * No content can harm it.
 */
int checkpoint_decode(const void *bytes, size_t size, struct summary **summary,
		      struct store_cursor *end);

/* The same through a file, which is replaced whole. Each may also return another -errno. */
int checkpoint_write(const char *path, const struct summary *summary, struct store_cursor end);
int checkpoint_read(const char *path, struct summary **summary, struct store_cursor *end);
