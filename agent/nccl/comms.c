#include "agent/nccl/comms.h"

#include <stdlib.h>

#include "agent/core/base/names.h"
#include "agent/core/runtime.h"
#include "agent/core/wait.h"
#include "agent/nccl/abi.h"

#define ID_MASK ((UINT64_C(1) << 48) - 1)
#define HANDLE_BYTES_MAX (64 * MIB) /* NCCL's struct is a few MiB */

pthread_mutex_t nccl_lock = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, nccl_comm) comms;

struct nccl_comm *nccl_comm_new(void)
{
	struct nccl_comm *comm = calloc(1, sizeof(*comm));

	if (comm)
		LIST_INSERT_HEAD(&comms, comm, link);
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
	free(comm->name);
	free(comm);
}

/* NCCL's structs do not overlap, so the first place above a handle is that handle's own. */
struct nccl_comm *nccl_comm_of(const void *handle)
{
	struct nccl_comm *nearest = NULL;
	uintptr_t least = HANDLE_BYTES_MAX;

	for (struct nccl_comm *comm = LIST_FIRST(&comms); comm; comm = LIST_NEXT(comm, link)) {
		const uintptr_t distance = (uintptr_t)comm->place - (uintptr_t)handle;

		if (handle && comm->place && distance < least) {
			nearest = comm;
			least = distance;
		}
	}
	return nearest;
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
	comm->shared =
		agent_comm_open(&(struct comm_facts){.api = API_NCCL,
						     .id = comm->id,
						     .name = comm->name,
						     .made_by = comm->made_by,
						     .members = members,
						     .size = comm->size,
						     .rank = comm->rank,
						     .seq_unknown = comm->calls_are_uncounted,
						     .is_internal = !comm->place});
	comm->epoch = epoch;
	if (comm->entered)
		agent_comm_enter(comm->shared, comm->entered, NAME_NONE);
	free(members);
}

void nccl_comms_follow(const struct agent_thread *thread)
{
	for (struct nccl_comm *comm = LIST_FIRST(&comms); comm; comm = LIST_NEXT(comm, link)) {
		/* NCCL reads it atomically at each call. */
		if (comm->mask)
			__atomic_store_n(comm->mask, thread ? NCCL_WANTED_EVENTS : 0,
					 __ATOMIC_RELAXED);
		if (!thread)
			comm->reports_are_uncounted = comm->calls_are_uncounted = true;
		else if (comm->id && !is_published(comm))
			publish(comm, thread->epoch);
	}
}

void nccl_comms_begin_pass(void)
{
	const int64_t now = monotonic_ns();
	struct nccl_comm *next;

	for (struct nccl_comm *comm = LIST_FIRST(&comms); comm; comm = next) {
		next = LIST_NEXT(comm, link);
		comm->has_queued = false;
		if (comm->meeting_ends_ns && comm->meeting_ends_ns < now)
			nccl_comm_free(comm);
	}
}

void nccl_comm_enter(struct nccl_comm *comm, uint64_t seq, uint32_t name)
{
	if (seq <= comm->entered)
		return;
	comm->entered = seq;
	if (is_published(comm))
		agent_comm_enter(comm->shared, seq, name);
}

void nccl_comm_set_maker(struct nccl_comm *comm, uint32_t made_by)
{
	comm->made_by = made_by;
	if (is_published(comm))
		agent_comm_set_maker(comm->shared, made_by);
}

void nccl_comm_offer_name(struct nccl_comm *comm, const char *name)
{
	if (comm->name && *comm->name)
		return;
	free(comm->name);
	comm->name = strdup(name);
	if (is_published(comm))
		agent_comm_rename(comm->shared, comm->name);
}

void nccl_comm_lose_count(struct nccl_comm *comm)
{
	comm->calls_are_uncounted = true;
	if (is_published(comm))
		comm->shared->seq_unknown = true;
}

int32_t nccl_world_rank(const struct nccl_comm *comm, int member)
{
	if (member < 0 || is_world(comm))
		return member;
	for (const struct nccl_comm *own = LIST_FIRST(&comms); own; own = LIST_NEXT(own, link))
		if (own->id == comm->id && own->rank == member)
			return agent_rank();
	return -1;
}
