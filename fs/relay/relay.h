/* A relay's two parts: the head's, and every other node's. Each returns when the cluster ends. */
#pragma once

#include "lib/abi/clock.h"
#include "lib/abi/paths.h"
#include "lib/base/buffer.h"

struct relay {
	int rank, size, head;
	const char *session;
	struct daemon_place place;
	struct buffer hello;
	int64_t epoch_monotonic_ns; /* the session's ts 0, on this process's clock */
};

static inline int64_t relay_now(const struct relay *relay)
{
	return monotonic_ns() - relay->epoch_monotonic_ns;
}

void relay_head(const struct relay *relay);
void relay_node(const struct relay *relay);
