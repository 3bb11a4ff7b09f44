/* NCCL's communicators. The caller of every function here holds nccl_lock. */
#pragma once

#include <sys/queue.h>

#include "agent/core/agent.h"
#include "agent/nccl/beacons.h"

/* One rank of a communicator. A process with several devices may have several. */
struct nccl_comm {
	LIST_ENTRY(nccl_comm) link;
	uint64_t id; /* 0 until it is known */
	int32_t rank;
	uint32_t size;	  /* 0 where it is not known */
	uint32_t made_by; /* the name of that call, with its site; or NAME_NONE */
	char *name;	  /* or NULL */
	/* NCCL's own word for the plugin, which lies inside what the program's handle points to. */
	const void *place;
	int *mask; /* NCCL's, which chooses the events that it reports */
	struct beacon_pool *beacons;

	uint64_t reported; /* collectives that NCCL has reported: they number the events */
	uint64_t called;   /* collectives that the program has called: they number the waits */
	uint64_t entered;  /* the latest of those that the device has come to */
	bool reports_are_uncounted, calls_are_uncounted; /* the other members' count may differ */
	bool has_flown, has_captured;
	bool has_queued; /* for the watcher's pass: an earlier call has not started */

	/* It only stands for the meeting of ranks that makes a communicator, and lasts until then.
	 */
	int64_t meeting_ends_ns;
	struct shared_comm *shared;
	uint32_t epoch; /* of `shared` */
};

/* Protects all of agent/nccl's lists. The driver is never called under it. */
extern AGENT_LOCAL pthread_mutex_t nccl_lock;

/* NULL if memory ran out. */
struct nccl_comm *nccl_comm_new(void);
void nccl_comm_identify(struct nccl_comm *comm, uint64_t hash, int rank, int size);
void nccl_comm_set_maker(struct nccl_comm *comm, uint32_t made_by);
void nccl_comm_offer_name(struct nccl_comm *comm, const char *name); /* if it has none */
void nccl_comm_free(struct nccl_comm *comm);

/* The communicator behind a program's handle, or NULL if NCCL has not told the plugin of it. */
struct nccl_comm *nccl_comm_of(const void *handle);

/* Has NCCL report to us and publishes the communicators, or with no thread neither. */
void nccl_comms_follow(const struct agent_thread *thread);

/* Begins a pass of the watcher's, and frees the meetings that have ended. */
void nccl_comms_begin_pass(void);

/* The device has come to its collective number `seq`. */
void nccl_comm_enter(struct nccl_comm *comm, uint64_t seq, uint32_t name);

/* From now on its count of calls may differ from the other members'. */
void nccl_comm_lose_count(struct nccl_comm *comm);

/* The world rank of a member, or -1 if only the daemon can know. Only for a traced process. */
int32_t nccl_world_rank(const struct nccl_comm *comm, int member);
