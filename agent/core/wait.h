/* Telling the daemon what a thread waits for, so that a hang is explained without its help. */
#pragma once

#include "agent/core/agent.h"

/* Fill these before agent_wait_begin. */
AGENT_INLINE struct wait_target *agent_wait_targets(struct agent_thread *thread)
{
	return thread->shared->wait.targets;
}

/*
 * The thread enters a call that may block. `flags` are enum wait_flag, and `since` is the call's
 * start, or 0 if it is not recorded. A nested call replaces the outer one.
 */
AGENT_INLINE void agent_wait_begin(struct agent_thread *thread, enum api api, uint32_t name,
				   uint64_t since, unsigned flags, uint32_t target_count)
{
	struct shared_wait *wait = &thread->shared->wait;

	wait->api = (uint16_t)api;
	wait->name = name;
	wait->since = since;
	wait->target_count = target_count;
	atomic_store_explicit(&wait->sequence,
			      atomic_load_explicit(&wait->sequence, memory_order_relaxed) + 1,
			      memory_order_release);
	atomic_store_explicit(&wait->flags, (uint16_t)(flags | WAIT_IN_CALL), memory_order_release);
}

/* Call it before emitting the call's event, so that a death between the two cannot give both. */
AGENT_INLINE void agent_wait_end(struct agent_thread *thread)
{
	atomic_store_explicit(&thread->shared->wait.flags, 0, memory_order_release);
}

/*
 * A poll found nothing; its targets are filled. A run of these counts as one wait, until the
 * thread begins or ends another.
 */
AGENT_INLINE void agent_wait_polled(struct agent_thread *thread, enum api api, uint32_t name,
				    unsigned flags, uint32_t target_count)
{
	struct shared_wait *wait = &thread->shared->wait;

	if (atomic_load_explicit(&wait->flags, memory_order_relaxed) & WAIT_POLLING) {
		wait->name = name;
		wait->target_count = target_count;
	} else {
		agent_wait_begin(thread, api, name, 0, flags | WAIT_POLLING, target_count);
	}
	atomic_store_explicit(&wait->polls,
			      atomic_load_explicit(&wait->polls, memory_order_relaxed) + 1,
			      memory_order_relaxed);
}

/* What this process knows of a communicator. */
struct comm_facts {
	enum api api;
	uint64_t id;
	const char *name;	/* or NULL */
	const int32_t *members; /* world ranks in the communicator's order, or NULL */
	uint32_t size;
	uint32_t remote_size; /* as COMM_REMOTE_SIZE */
	uint32_t made_by;     /* the name of that call, with its site; or NAME_NONE */
	int32_t rank;	      /* its own in the communicator, or -1 */
	bool seq_unknown;
	bool is_internal; /* no communicator to the program: only `hang` is to know of it */
};

/*
 * Publishes a communicator, for `hang` and for `comm` events. The result is never NULL, and is good
 * until agent_epoch changes; after that, writes to it are harmless.
 */
struct shared_comm *agent_comm_open(const struct comm_facts *facts);

/* What a framework calls the communicator of this thread's next operation; or NAME_NONE. */
extern AGENT_LOCAL _Thread_local uint32_t agent_next_comm_name;

void agent_comm_rename(struct shared_comm *comm, const char *name);
void agent_comm_set_maker(struct shared_comm *comm, uint32_t made_by);
void agent_comm_set_root(struct shared_comm *comm, int32_t root, uint64_t seq);

/* It may emit an event, so it is not to be called under the RCU read lock. */
void agent_comm_close(struct shared_comm *comm);

/* This process enters the communicator's collective number `seq`. */
AGENT_INLINE void agent_comm_enter(struct shared_comm *comm, uint64_t seq, uint32_t name)
{
	comm->recent[seq % COMM_RECENT] = name;
	atomic_store_explicit(&comm->entered, seq, memory_order_release);
}
