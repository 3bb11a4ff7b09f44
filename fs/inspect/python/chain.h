/* One walk along a thread's frames, before their code objects are looked at. */
#pragma once

#include "fs/inspect/python/interpreter.h"
#include "fs/inspect/python/remote.h"

#define CHAIN_FRAMES_MAX 512

struct chain_frame {
	uint64_t address, code;
	int64_t offset; /* of its instruction, in bytes */
	uint64_t anchor;
	bool is_entry;
};

struct chain {
	struct chain_frame frames[CHAIN_FRAMES_MAX]; /* innermost first */
	size_t depth;
	bool lacks_outer;
};

/* Adds the frames of a PyThreadState as the outer ones. False if they make no sense. */
bool chain_walk(struct chain *chain, const struct interpreter *interpreter, struct trail *trail,
		uint64_t state);

/* Whether they have the same outermost frame, or both have none. */
bool chain_shares_root(const struct chain *chain, const struct chain *other);

/* Leaves the outer frames that a later walk found too. Returns whether that is all of both. */
bool chain_keep_common(struct chain *chain, const struct chain *later);

void chain_drop_inner(struct chain *chain, size_t count);
void chain_copy(struct chain *chain, const struct chain *from);

/* Of its calls, wherever the innermost frame has got to. Never 0. */
uint64_t chain_fingerprint(const struct chain *chain);
