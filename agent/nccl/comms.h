/* NCCL's communicators. The caller of every function here holds nccl_lock. */
#pragma once

#include <pthread.h>
#include <sys/queue.h>

#include "agent/core/agent.h"

/* One rank of a communicator. A process with several devices may have several. */
struct nccl_comm {
	LIST_ENTRY(nccl_comm) link;
	uint64_t id; /* 0 until it is known, which before v4 is at its first operation */
	int32_t rank;
	uint32_t size; /* 0 before v4 */
	uint64_t seq;
	bool seq_unknown; /* NCCL may have told us of other collectives than its peers */
	int *mask;	  /* NCCL's, which chooses the events that it reports */
	bool has_launched;
	struct shared_comm *shared;
	uint32_t epoch; /* of `shared` */
};

/* Protects communicators and operations, which the program's, NCCL's and our threads all use. */
extern AGENT_LOCAL pthread_mutex_t nccl_lock;

/* NULL if memory ran out. */
struct nccl_comm *nccl_comm_new(int *mask);
void nccl_comm_identify(struct nccl_comm *comm, uint64_t hash, int rank, int size);
void nccl_comm_free(struct nccl_comm *comm);

/* Has NCCL report to us and publishes the communicators, or with no thread neither. */
void nccl_comms_follow(const struct agent_thread *thread);

/* From now on its count of collectives may differ from the other members'. */
void nccl_comm_lose_count(struct nccl_comm *comm);

/* Notes a launch. Returns whether it is known that no other member is in this process. */
bool nccl_comm_launches_alone(struct nccl_comm *comm);

/* Counts a collective, and returns its number, or 0 if the count is lost. */
uint64_t nccl_comm_enter(struct nccl_comm *comm, uint32_t name);

/* The world rank of a member, or -1 if it cannot be known. Only for a traced process. */
int32_t nccl_world_rank(const struct nccl_comm *comm, int member);
