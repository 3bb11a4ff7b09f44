/* What runs around collectives, and around the calls that make and free communicators. */
#pragma once

#include "agent/mpi/backend/call.h"

/* No rank, and none of the standard's constants. */
#define NO_ROOT INT32_MIN
#define NO_OP ((MPI_Op)0)

/* An array of counts is of int, or in a large-count call of MPI_Count. */
#define SUM(counts, length) sum_counts(counts, sizeof(*(counts)), length)
#define MIXED_BYTES(counts, types, length) sum_bytes(counts, sizeof(*(counts)), types, length)

int64_t sum_counts(const void *counts, size_t width, int length) PER_ABI(sum_counts);
int64_t sum_bytes(const void *counts, size_t width, const MPI_Datatype *types, int length)
	PER_ABI(sum_bytes);
int out_degree(MPI_Comm comm) PER_ABI(out_degree);

void emit_coll(uint32_t name, uint64_t start, uint64_t end, const struct comm *comm, uint64_t seq,
	       int root, MPI_Op op, int64_t bytes, unsigned hints, uint64_t request)
	PER_ABI(emit_coll);
void coll_failed(uint32_t name, uint64_t start, uint64_t end, int result) PER_ABI(coll_failed);

AGENT_INLINE int32_t world_root(const struct comm *comm, int root)
{
	if (root == MPI_ROOT)
		return world.comm->rank;
	return root >= 0 ? comm_peer(comm, root) : -1;
}

AGENT_INLINE enum reduction reduction_of(MPI_Op op)
{
#define IS(name) op == MPI_##name ? REDUCE_##name:
	/* clang-format off */
	return op == NO_OP ? REDUCE_NONE : IS(SUM) IS(MAX) IS(MIN) IS(PROD) IS(LAND) IS(LOR) IS(LXOR)
		IS(BAND) IS(BOR) IS(BXOR) IS(MAXLOC) IS(MINLOC) REDUCE_USER;
	/* clang-format on */
#undef IS
}

/* `type` is that of this rank's part; where the parts must be equal, it has `count` of them. */
AGENT_INLINE unsigned coll_hints(const struct comm *comm, bool are_equal, int64_t count,
				 MPI_Datatype type)
{
	if (comm->size != comm->local_size)
		return HINT_TWO_GROUPS;
	return (are_equal ? HINT_EQUAL_SIZE : 0) | datatype_of(count, type);
}

AGENT_INLINE struct wait_target rooted_target(const struct call *call, int root)
{
	struct wait_target target = coll_target(call);
	const int32_t rank = world_root(call->comm, root);

	target.tag = rank >= 0 ? 1 + rank : 0;
	return target;
}

/* As hints.h says. The size of a type that is not known cannot be asked before it is accepted. */
AGENT_INLINE void coll_show_arguments(const struct call *call, MPI_Op op, int64_t bytes)
{
	const unsigned hints = call->hints & HINT_DATATYPE
				       ? call->hints
				       : call->hints & ~(unsigned)HINT_EQUAL_SIZE;

	target_put(&call_targets()[1],
		   (struct wait_target){.peer = call->comm->size,
					.tag = (int32_t)(hints | reduction_of(op) << HINT_BITS),
					.comm = arguments_stamp(call->comm->id, call->seq),
					.seq = (uint64_t)bytes});
}

AGENT_INLINE void rooted_wait(struct call *call, int root)
{
	if (call->comm) {
		const struct wait_target target = rooted_target(call, root);

		target_put(call_targets(), target);
		if (target.tag)
			agent_comm_set_root(call->comm->shared, target.tag - 1, call->seq);
	}
	call_wait(call, 0, call->comm != NULL);
}

AGENT_INLINE bool coll_succeeded(const struct call *call)
{
	return call->result == MPI_SUCCESS && call->comm;
}

AGENT_INLINE void coll_begin(struct call *call, MPI_Comm handle)
{
	coll_wait(call, comm_find(handle), 0);
}

AGENT_INLINE void icoll_begin(struct call *call, MPI_Comm handle)
{
	coll_count(call, comm_find(handle));
	call_wait(call, 0, 0);
}

AGENT_INLINE void coll_end(struct call *call, int root, MPI_Op op, int64_t bytes, uint64_t request)
{
	call_wait_end();
	if (!coll_succeeded(call))
		coll_failed(call->name, call->start, call->end, call->result);
	else if (call->start)
		emit_coll(call->name, call->start, call->end, call->comm, call->seq, root, op,
			  bytes, call->hints, request);
}

void icoll_end(struct call *call, int root, MPI_Op op, int64_t bytes, const MPI_Request *request)
	PER_ABI(icoll_end);
void coll_init_end(struct call *call, int64_t bytes, const MPI_Request *request)
	PER_ABI(coll_init_end);

void dup_end(struct call *call, const MPI_Comm *made) PER_ABI(dup_end);
void idup_end(struct call *call, const MPI_Comm *made, const MPI_Request *request)
	PER_ABI(idup_end);
void derive_end(struct call *call, const MPI_Comm *made) PER_ABI(derive_end);
/* For a communicator whose members have no parent in common. */
void gather_end(struct call *call, const MPI_Comm *made) PER_ABI(gather_end);
/* For one that the members of a group make, and nobody else. */
void group_begin(struct call *call, MPI_Group group, uint64_t tag) PER_ABI(group_begin);
uint64_t hash_tag(const char *tag) PER_ABI(hash_tag);
void group_end(struct call *call, const MPI_Comm *made) PER_ABI(group_end);

/* NULL for a window or a file from before an attach. */
struct comm *shadow_find(const struct table *table, uintptr_t handle) PER_ABI(shadow_find);
/* `made` counts only if the call has succeeded. */
void shadow_made(struct call *call, struct table *table, uintptr_t made) PER_ABI(shadow_made);
void shadow_freed(struct call *call, struct table *table) PER_ABI(shadow_freed);

/* It gives no event of its own, since it neither waits nor communicates. */
int name_comm(uintptr_t frame, MPI_Comm handle, const char *name) PER_ABI(name_comm);
int free_comm(uintptr_t frame, MPI_Comm *comm, bool waits) PER_ABI(free_comm);
