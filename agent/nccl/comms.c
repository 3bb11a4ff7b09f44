#include "agent/nccl/comms.h"

#include <stdlib.h>

#include "agent/core/base/names.h"
#include "agent/core/runtime.h"
#include "agent/core/wait.h"
#include "agent/nccl/abi.h"

#define EVENTS (NCCL_GROUP | NCCL_COLLECTIVE | NCCL_MESSAGE)
#define ID_MASK ((UINT64_C(1) << 48) - 1)

pthread_mutex_t nccl_lock = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, nccl_comm) comms;

struct nccl_comm *nccl_comm_new(int *mask)
{
	struct nccl_comm *comm = calloc(1, sizeof(*comm));

	if (comm) {
		comm->mask = mask;
		LIST_INSERT_HEAD(&comms, comm, link);
	}
	return comm;
}

void nccl_comm_identify(struct nccl_comm *comm, uint64_t hash, int rank, int size)
{
	/* 0 is MPI_COMM_WORLD's. */
	comm->id = hash & ID_MASK ? hash & ID_MASK : ID_MASK;
	comm->rank = rank;
	comm->size = size > 0 ? (uint32_t)size : 0;
}

static bool is_published(const struct nccl_comm *comm)
{
	return comm->shared && comm->epoch == atomic_load(&agent_epoch);
}

void nccl_comm_free(struct nccl_comm *comm)
{
	if (is_published(comm))
		agent_comm_close(comm->shared);
	LIST_REMOVE(comm, link);
	free(comm);
}

/* NCCL does not name the members. One as large as the job, where we have our rank, is the job. */
static bool is_world(const struct nccl_comm *comm)
{
	return comm->size && comm->rank == agent_rank() &&
	       (int32_t)comm->size == atomic_load(&agent_page->status.world_size);
}

static void publish(struct nccl_comm *comm, uint32_t epoch)
{
	int32_t *members = is_world(comm) ? calloc(comm->size, sizeof(*members)) : NULL;

	for (uint32_t member = 0; members && member < comm->size; member++)
		members[member] = (int32_t)member;
	comm->shared = agent_comm_open(&(struct comm_facts){.api = API_NCCL,
							    .id = comm->id,
							    .members = members,
							    .size = comm->size,
							    .rank = comm->rank,
							    .seq_unknown = comm->seq_unknown});
	comm->epoch = epoch;
	if (comm->seq)
		agent_comm_enter(comm->shared, comm->seq, NAME_NONE);
	free(members);
}

void nccl_comms_follow(const struct agent_thread *thread)
{
	for (struct nccl_comm *comm = LIST_FIRST(&comms); comm; comm = LIST_NEXT(comm, link)) {
		/* NCCL reads it atomically at each call. */
		__atomic_store_n(comm->mask, thread ? EVENTS : 0, __ATOMIC_RELAXED);
		if (!thread)
			comm->seq_unknown = true;
		else if (comm->id && !is_published(comm))
			publish(comm, thread->epoch);
	}
}

void nccl_comm_lose_count(struct nccl_comm *comm)
{
	comm->seq_unknown = true;
	if (is_published(comm))
		comm->shared->seq_unknown = true;
}

bool nccl_comm_launches_alone(struct nccl_comm *comm)
{
	/* Before v4 a member is known only from its own first launch, which may come next. */
	bool alone = comm->size || comm->has_launched;

	comm->has_launched = true;
	for (const struct nccl_comm *own = LIST_FIRST(&comms); own; own = LIST_NEXT(own, link))
		alone &= own == comm || own->id != comm->id;
	return alone;
}

uint64_t nccl_comm_enter(struct nccl_comm *comm, uint32_t name)
{
	comm->seq++;
	if (is_published(comm))
		agent_comm_enter(comm->shared, comm->seq, name);
	return comm->seq_unknown ? 0 : comm->seq;
}

int32_t nccl_world_rank(const struct nccl_comm *comm, int member)
{
	if (is_world(comm))
		return member;
	for (const struct nccl_comm *own = LIST_FIRST(&comms); own; own = LIST_NEXT(own, link))
		if (own->id == comm->id && own->rank == member)
			return agent_rank();
	return -1;
}
