/* Communicators: their members as world ranks, and an id that all members agree on. */
#pragma once

#include "agent/mpi/backend/world.h"

#define PEER_OUTSIDE (-1)
/* MPI_PROC_NULL, or a rank that the library will refuse: there is no message. */
#define PEER_NONE (-3)

struct comm {
	struct entry entry;
	uint64_t id;
	const int32_t *peers; /* within `members`: the group that sends and roots name */
	int32_t peer_count;
	bool has_only_outside_peers; /* so a receive from any of them names no rank of this job */
	int32_t rank, local_size, size;
	uint32_t holders; /* the table, and wildcard receives, which may outlive the handle */
	uint64_t collectives, children, shadows; /* how many of each it has had */
	bool is_shadow;
	struct shared_comm *shared;
	int32_t members[]; /* the local group, then an intercommunicator's remote one */
};

/* Where a message goes to or comes from. */
struct envelope {
	int32_t peer; /* a world rank, or PEER_* */
	int32_t tag;
	uint64_t comm;
};

/* Forgets them all and learns the world's. The caller holds the lock. */
bool comms_reset(bool from_start) PER_ABI(comms_reset);

/* The slow side of comm_find. */
struct comm *comm_find_other(MPI_Comm handle) PER_ABI(comm_find_other);

/* Each of these learns a communicator that the program has just made. */
void comm_add_copy(struct comm *parent, MPI_Comm handle) PER_ABI(comm_add_copy);
void comm_add_child(struct comm *parent, MPI_Comm handle) PER_ABI(comm_add_child);
void comm_add_gathered(MPI_Comm handle) PER_ABI(comm_add_gathered);

/*
 * Publishes the communicator that a group is about to make, so that `hang` can tell who has not
 * come. NULL if this process is no member. comm_settle then gets its handle, or the null one.
 */
struct comm *comm_expect(MPI_Group group, uint64_t tag) PER_ABI(comm_expect);
void comm_settle(struct comm *expected, MPI_Comm handle) PER_ABI(comm_settle);

/*
 * The collectives of a window or a file have an order of their own. So each has a shadow: a copy of
 * the communicator that it was made on, in `world.windows` or `world.files`.
 */
void comm_add_shadow(struct comm *parent, struct table *table, uintptr_t handle)
	PER_ABI(comm_add_shadow);

/* Takes over the name that the library now has for it. */
void comm_rename(const struct comm *comm, MPI_Comm handle) PER_ABI(comm_rename);

void comm_forget(struct table *table, uintptr_t handle, uint64_t horizon) PER_ABI(comm_forget);

/* The caller holds the lock. */
void comm_release(struct comm *comm) PER_ABI(comm_release);

/* Learns the communicator on first use. NULL if the handle is not valid. */
AGENT_INLINE struct comm *comm_find(MPI_Comm handle)
{
	if (caa_likely(handle == MPI_COMM_WORLD))
		return world.comm;
	if ((uintptr_t)handle == mpi_self.comm_handle &&
	    mpi_self.comms_version ==
		    atomic_load_explicit(&world.comms_version, memory_order_relaxed))
		return mpi_self.comm;
	return comm_find_other(handle);
}

AGENT_INLINE int32_t comm_peer(const struct comm *comm, int rank)
{
	return caa_likely((uint32_t)rank < (uint32_t)comm->peer_count) ? comm->peers[rank]
								       : PEER_NONE;
}

/* For MESSAGE_COMM_PEER and COLL_COMM_ROOT. In the world they would only repeat the world rank. */
AGENT_INLINE int64_t rank_field(uint64_t comm_id, int rank)
{
	return comm_id && rank >= 0 ? (int64_t)rank + 1 : 0;
}

AGENT_INLINE struct envelope envelope_to(const struct comm *comm, int dest, int tag)
{
	if (caa_unlikely(!comm))
		return (struct envelope){.peer = PEER_NONE};
	return (struct envelope){.peer = comm_peer(comm, dest), .tag = tag, .comm = comm->id};
}

AGENT_INLINE struct envelope envelope_from(const struct comm *comm, int source, int tag)
{
	struct envelope envelope = envelope_to(comm, source, tag == MPI_ANY_TAG ? TAG_ANY : tag);

	if (comm && source == MPI_ANY_SOURCE)
		envelope.peer =
			caa_unlikely(comm->has_only_outside_peers) ? PEER_OUTSIDE : PEER_ANY;
	return envelope;
}

AGENT_INLINE struct wait_target target_of(enum target_kind kind, struct envelope envelope)
{
	return (struct wait_target){
		.kind = kind, .peer = envelope.peer, .tag = envelope.tag, .comm = envelope.comm};
}

/* An assignment would go through the stack, and stall on wide loads of narrow stores. */
AGENT_INLINE void target_put(struct wait_target *to, struct wait_target target)
{
	to->kind = target.kind;
	to->name = target.name;
	to->peer = target.peer;
	to->tag = target.tag;
	to->comm = target.comm;
	to->seq = target.seq;
}

AGENT_INLINE struct envelope envelope_of(const struct wait_target *target)
{
	return (struct envelope){.peer = target->peer, .tag = target->tag, .comm = target->comm};
}
