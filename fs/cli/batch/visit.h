/* Reaching a running Slurm job from outside it, as from a login node, through `srun --overlap`. */
#pragma once

#include <signal.h>

#include "fs/cli/batch/relays.h"
#include "fs/cli/batch/stewards.h"

struct visit {
	const char *job; /* as the user gave it; NULL for none */
	struct hosts hosts;
	struct stewards stewards;
	struct relays relays;
	size_t ranks;	     /* how many were attached */
	size_t nodes_missed; /* by the attach */
};

/* Finds the job's nodes. From then on this process acts on that job. Returns the exit status. */
int visit_find_job(struct visit *visit, const struct invocation *invocation);

/* Each of these returns 0, or -errno with the reason. */

/* Readies the session here, and the relays, for the one that the job was launched with. */
int visit_launched(struct visit *visit, struct invocation *invocation, struct failure *why);

/* Attaches to the ranks on all nodes, which the session here then shows. Some may be refused. */
int visit_attach(struct visit *visit, const struct invocation *invocation, struct failure *why);

/* Prints `hang` and `stacks`, once a call that is stuck has had the time to show. */
void visit_show_verdict(struct visit *visit, const struct invocation *invocation,
			const volatile sig_atomic_t *is_interrupted);

/* Writes an archive into `results`. Returns the exit status, which tells of refusals too. */
int visit_save(const struct visit *visit, const struct invocation *invocation, const char *results);

/* At least each second, while it is attached. */
void visit_tend(struct visit *visit);

/* Fetches the rest, and removes what visit_attach has left on the nodes. */
int visit_end(struct visit *visit, struct failure *why);
