/* A relay's two parts: the head's, and every other node's. Each returns when the cluster ends. */
#pragma once

#include "lib/abi/clock.h"
#include "lib/abi/paths.h"
#include "lib/base/buffer.h"
#include "lib/nodes/launcher.h"

struct relay {
	const char *session;
	struct daemon_place place;
	struct buffer hello;
	uint64_t origin;	    /* the session's on this node; 0 if it has no daemon */
	int64_t epoch_monotonic_ns; /* the session's ts 0, on this process's clock */
};

static inline int64_t relay_now(const struct relay *relay)
{
	return monotonic_ns() - relay->epoch_monotonic_ns;
}

/* The head is peer 0, and the hosts follow. */
void relay_head(const struct relay *relay, const struct launcher *launcher, char *const *hosts,
		unsigned host_count);
void relay_node(const struct relay *relay, unsigned peer, bool is_on_head);
