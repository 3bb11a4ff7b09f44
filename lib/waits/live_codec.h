/* The stored form of a live state, for other nodes and for archives. */
#pragma once

#include "lib/base/buffer.h"
#include "lib/waits/live.h"

void live_encode(const struct live_state *state, struct buffer *out);

/* Adds the processes in untrusted bytes. Returns 0, or -EBADMSG having added the whole ones. */
int live_merge(struct live_state *state, const void *bytes, size_t size);
