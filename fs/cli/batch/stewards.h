/* The head's side of orders.h. */
#pragma once

#include "fs/cli/batch/orders.h"
#include "fs/cli/common/cli.h"
#include "lib/nodes/launcher.h"

struct steward {
	const char *node;
	enum {
		STEWARD_AT_WORK,
		STEWARD_DONE,
		STEWARD_FAILED,
		STEWARD_GONE, /* or silent, for good */
	} state;
	int64_t due_ns; /* CLOCK_MONOTONIC, by which it must say more */
	char *text;	/* of its last answer, or NULL */
};

/* Zeroed, it has none, and all below does nothing. */
struct stewards {
	struct steward *list;
	size_t count;
	bool cover_this_host;
	struct piped srun;
	struct buffer unread;
	struct failure complaint; /* the last line that was not an answer */
};

/*
 * Starts one on each host of the Slurm job, and waits for them. `results` is an absolute path, or
 * "". It borrows the hosts' names. Those that have failed are gone from then on, and it says why.
 * Returns 0 if any is ready, or -errno with the reason.
 */
int stewards_start(struct stewards *stewards, const struct invocation *invocation,
		   const struct hosts *hosts, const char *results, struct failure *why);

/* Gives all an order. `argument` may be NULL. */
void stewards_order(struct stewards *stewards, const char *order, const char *argument);

/* Waits up to `ms` for answers. Returns whether none is at work any more. */
bool stewards_listen(struct stewards *stewards, int ms);

/* Waits for the answers, and returns how many are STEWARD_DONE. */
size_t stewards_await(struct stewards *stewards);

/* Says `doing`, with the first failure and how many there were. Returns that number. */
size_t stewards_say_failures(const struct stewards *stewards, const char *doing);

/* The hosts of those that are not gone. */
void stewards_list_hosts(const struct stewards *stewards, struct hosts *hosts);

/* Gives a last order, and waits for their end. */
void stewards_end(struct stewards *stewards, const char *order);
