/* A session's running processes by their users, since each user's are read with their rights. */
#pragma once

#include <poll.h>

#include "fs/daemon/ingest/processes.h"
#include "fs/daemon/session/helper.h"
#include "lib/abi/rank_set.h"
#include "lib/client/channel.h"
#include "lib/stacks/orders.h"

struct team {
	struct caller user;
	struct stacks_order order;
};

struct teams {
	struct team *list;
	size_t count;
};

/* With the session's lock. */
struct teams teams_gather(const struct processes *processes, const struct rank_set *ranks);
void teams_free(struct teams *teams);

bool is_same_team(const struct caller *a, const struct caller *b);

/* Adds a process, without threads, with copies of its names. */
struct process_stacks *stacks_add_process(struct stack_set *set, const struct process_info *info,
					  bool is_helper);

/* gputrace-inspect at work for a team. Its channel does not block. */
struct inspector {
	struct helper helper;
	struct channel channel;
};

/* Returns 0, or -errno with the reason. */
int inspector_start(struct inspector *inspector, const char *mode, const struct caller *user,
		    struct failure *why);
void inspector_order(struct inspector *inspector, unsigned number,
		     const struct stacks_order *order);

/* What to poll for. */
struct pollfd inspector_events(const struct inspector *inspector);

/* As channel_get. It also sends what is left of an order. */
int inspector_hear(struct inspector *inspector, struct frame *frame);

/* It is killed only if it does not go by itself, since it may be holding a thread. */
void inspector_end(struct inspector *inspector);
