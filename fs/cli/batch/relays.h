/* Making the session here the head of a job's nodes, for as long as this is held. */
#pragma once

#include "fs/cli/common/cli.h"
#include "lib/client/channel.h"
#include "lib/nodes/launcher.h"

/* Zeroed, it is not running, and all below does nothing. */
struct relays {
	/* The caller may set these. */
	char *const *mpirun_options; /* up to a NULL */
	bool is_guest;		     /* the nodes have another head, which judges their mistakes */
	bool ends_with_job;	     /* it finishes when Slurm begins to end the job */

	struct channel daemon;
	struct piped relay; /* the head's, which starts the others; its output ends when it does */
	bool is_running, has_joined, is_finishing;
};

/* Returns 0, or -errno with the reason. It does not wait for the nodes. */
int relays_start(struct relays *relays, const struct invocation *invocation,
		 const struct hosts *hosts, struct failure *why);

/*
 * Waits up to `ms` for news or for `other_fd`, which may be -1, and says the news. Returns false
 * once the daemon has ended it.
 */
bool relays_listen(struct relays *relays, int other_fd, int ms);

/* relays_start, and then waits until the nodes have joined. On failure it has ended. */
int relays_join(struct relays *relays, const struct invocation *invocation,
		const struct hosts *hosts, struct failure *why);

/* Has the remaining events fetched. A second call gives up on them. */
void relays_finish(struct relays *relays);

/* Finishes, and waits for the end. Returns 0, or -errno with the reason. */
int relays_end(struct relays *relays, struct failure *why);
