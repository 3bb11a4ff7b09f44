/*
 * A flight is one of gloo's operations, from the call that begins it until it is done. Gloo's own
 * threads carry it out, and the program waits for it later, or at once, in another call.
 */
#pragma once

#include "agent/torch/gloo/groups.h"

/* The names of an operation's event, and of the call that waits for it. */
struct operation_names {
	const char *own, *wait;
};
#define OPERATION_NAMES(name)          \
	{                              \
		name, name WAIT_SUFFIX \
	}

struct operation {
	const struct operation_names *names;
	struct group *group;
	enum target_kind kind;
	enum reduction reduction;
	int32_t member; /* the peer or the root, in the group; or -1 */
	int32_t tag;
	uint64_t seq;
	uint64_t start; /* ticks; 0 if it is not being recorded */
	int64_t bytes;
	bool has_equal_parts;
};

/* `work` is the address of its c10d::Work. */
void flight_begin(struct agent_thread *thread, const struct operation *operation, const void *work);

/* Gloo has finished a collective. */
void flight_finish(const void *work, bool has_failed);

/* Tells `died` whether the latest wait for other ranks was in vain. */
void note_peer_failure(bool has_failed);

/* A call that waits for the flights with numbers from `first` to `last`. */
struct awaiting {
	uint64_t first, last;
	bool is_for_gradients; /* only for those of a backward pass */
	uint32_t name;
	uint64_t start;
};

/* With no `work`, it waits for the backward pass's. False if there is nothing to wait for. */
bool flights_await(struct agent_thread *thread, const void *work, struct awaiting *awaiting);

/* `source` is the member that a receive from any has heard from, or -1. */
void flights_awaited(const struct awaiting *awaiting, bool has_failed, int32_t source);
