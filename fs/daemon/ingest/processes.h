/* A session's processes on this node: those that run, and those of a running job that have ended.
 */
#pragma once

#include <sys/types.h>

#include "fs/daemon/session/session.h"
#include "lib/base/buffer.h"
#include "lib/waits/live.h"

struct process;

struct processes *processes_new(const struct session *session);

/* None is running. */
void processes_free(struct processes *processes);

/* Tells every agent the session's state, settings and rules. */
void processes_publish(struct processes *processes);

enum await_what {
	AWAIT_RUNTIMES, /* those that must be told; the rest read the page at each call */
	AWAIT_LINK,	/* the thread that makes the rings and follows the rules */
};

/*
 * Waits, with the session's `lock` open, until the agents follow what was last published. One that
 * is suspended or silent is named in `log`, and not waited for.
 */
void processes_await(struct processes *processes, enum await_what what, pthread_mutex_t *lock);

/* Which processes are meant, by their pid and by whether `attach` brought them in. */
typedef bool process_filter(const void *context, pid_t pid, bool is_attached);

bool processes_include(const struct processes *processes, process_filter *filter,
		       const void *context);

/* Asks those agents, or all without a filter, to go. See collector_await_released. */
void processes_release(struct processes *processes, process_filter *filter, const void *context);

/* The running process or ancestor that `observer`, in its container, knows as `number`; or 0. */
pid_t processes_translate_pid(const struct processes *processes, pid_t number, pid_t observer);

/* The largest MPI_COMM_WORLD among them, or 0. */
int32_t processes_world_size(const struct processes *processes);

/* The rules as a list for a rule_tally, with what each holds back in these processes. */
void processes_encode_rules(const struct processes *processes, struct buffer *out);

/* What the latest sample showed. It costs nothing, and tells whether a closer look is worth it. */
struct glance {
	bool has_running;
	uint64_t changes;	 /* how often a process has joined or ended */
	int64_t longest_wait_ns; /* of the calls in flight, without progress */
};
struct glance processes_glance(const struct processes *processes);

/* The rest are for ingest/ alone. */

/* The others follow by `next`. */
struct process *processes_first(const struct processes *processes);
struct audit *processes_audit(struct processes *processes);
struct process *processes_find(const struct processes *processes, uint64_t key);

/* Takes over a new process, and lends it what it needs of the session. */
void processes_add(struct processes *processes, struct process *process);

/* Marks it as a helper, or marks its helpers. Its job and its rank are known. */
void processes_find_kin(struct processes *processes, struct process *newcomer);

/* Frees the process, and keeps its last description for as long as its job runs. */
void processes_remove(struct processes *processes, struct process *process,
		      enum process_state state);

/* Releases all that run, and tells the user why. */
void processes_let_go(struct processes *processes, const char *reason);

/* About how much memory they take, with their sites and their audit. */
size_t processes_bytes(const struct processes *processes);

/* None runs. Frees what was kept for the next job, and all that points to the totals' names. */
void processes_rest(struct processes *processes);

/* Copies the rank and what else the agent may have changed. */
void processes_refresh(struct processes *processes, struct process *process);
void processes_publish_to(const struct processes *processes, struct process *process);

/* The eventfd that tells when their new sites are known, or -1. */
void processes_wake_by(struct processes *processes, int wake_fd);

/* While the store is full, no thread may wait for room in its ring. It publishes that. */
void processes_forbid_waiting(struct processes *processes, bool is_forbidden);

/* Before each drain: see timebase_add_reading. */
void processes_read_clocks(struct processes *processes);
void processes_sample(struct processes *processes);
void processes_describe(struct processes *processes, struct live_state *state);
