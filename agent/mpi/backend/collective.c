#include "agent/mpi/backend/collective.h"

#include <string.h>

#include "agent/core/runtime.h"
#include "agent/mpi/backend/life.h"
#include "agent/mpi/backend/outbox.h"
#include "agent/mpi/backend/request.h"
#include "lib/abi/hash.h"

static int64_t count_at(const void *counts, size_t width, int index)
{
	return width == sizeof(int) ? ((const int *)counts)[index]
				    : ((const MPI_Count *)counts)[index];
}

int64_t sum_counts(const void *counts, size_t width, int length)
{
	int64_t sum = 0;

	for (int i = 0; i < length; i++)
		sum += count_at(counts, width, i);
	return sum;
}

int64_t sum_bytes(const void *counts, size_t width, const MPI_Datatype *types, int length)
{
	int64_t sum = 0;

	for (int i = 0; i < length; i++)
		sum += bytes_of(count_at(counts, width, i), types[i]);
	return sum;
}

int out_degree(MPI_Comm comm)
{
	int topology = MPI_UNDEFINED, degree = 0, other;

	pmpi.Topo_test(comm, &topology);
	if (topology == MPI_CART) {
		pmpi.Cartdim_get(comm, &degree);
		degree *= 2;
	} else if (topology == MPI_GRAPH) {
		pmpi.Comm_rank(comm, &other);
		pmpi.Graph_neighbors_count(comm, other, &degree);
	} else if (topology == MPI_DIST_GRAPH) {
		int weighted;

		pmpi.Dist_graph_neighbors_count(comm, &other, &degree, &weighted);
	}
	return degree;
}

void emit_coll(uint32_t name, uint64_t start, uint64_t end, const struct comm *comm, uint64_t seq,
	       int root, MPI_Op op, int64_t bytes, unsigned hints, uint64_t request)
{
	agent_emit(&agent_self, long_form(EVENT_COLL), API_MPI, 0, name, start, end,
		   (const int64_t[COLL_FIELDS]){
			   [COLL_COMM] = hinted_comm(comm->id, hints),
			   [COLL_SEQ] = (int64_t)seq,
			   [COLL_BYTES] = bytes,
			   [COLL_ROOT] = world_root(comm, root),
			   [COLL_SIZE] = comm->size,
			   [COLL_OP] = reduction_of(op),
			   [COLL_COMM_ROOT] =
				   rank_field(comm->id, root == MPI_ROOT ? comm->rank : root),
			   [COLL_REQUEST] = (int64_t)request,
		   });
}

void coll_failed(uint32_t name, uint64_t start, uint64_t end, int result)
{
	/* It has taken a number, and the program may try again. */
	if (result != MPI_SUCCESS)
		agent_set_status(STATUS_MPI_COMPARABLE, false);
	if (start)
		emit_call_event(name, start, end, result, 0);
}

static uint64_t follow_collective(const struct call *call, int root, const MPI_Request *request)
{
	return coll_succeeded(call)
		       ? request_follow(*request, rooted_target(call, root), NULL, DATATYPE_UNKNOWN)
		       : 0;
}

void icoll_end(struct call *call, int root, MPI_Op op, int64_t bytes, const MPI_Request *request)
{
	coll_end(call, root, op, bytes, follow_collective(call, root, request));
}

/* Ranks may start persistent collectives in different orders, so the starts take no number. */
void coll_init_end(struct call *call, int64_t bytes, const MPI_Request *request)
{
	uint64_t id = 0;

	if (coll_succeeded(call))
		id = request_follow_like(*request, NULL,
					 (struct request){.target = coll_target(call),
							  .bytes = bytes,
							  .kind = REQUEST_PERSISTENT});
	call_end_request(call, 0, id);
}

void dup_end(struct call *call, const MPI_Comm *made)
{
	if (coll_succeeded(call))
		comm_add_copy(call->comm, *made);
	call_end(call, 0);
}

void idup_end(struct call *call, const MPI_Comm *made, const MPI_Request *request)
{
	if (coll_succeeded(call))
		comm_add_copy(call->comm, *made);
	call_end_request(call, 0, follow_collective(call, NO_ROOT, request));
}

void derive_end(struct call *call, const MPI_Comm *made)
{
	if (coll_succeeded(call))
		comm_add_child(call->comm, *made);
	call_end(call, 0);
}

void gather_end(struct call *call, const MPI_Comm *made)
{
	if (call->result == MPI_SUCCESS)
		comm_add_gathered(*made);
	call_end(call, 0);
}

uint64_t hash_tag(const char *tag)
{
	return tag ? hash_bytes(tag, strlen(tag), 0) : 0;
}

/* The making of a communicator is its collective number 0. */
void group_begin(struct call *call, MPI_Group group, uint64_t tag)
{
	call->comm = comm_expect(group, tag);
	call->seq = 0;
	if (call->comm)
		target_put(call_targets(), coll_target(call));
	call_wait(call, 0, call->comm != NULL);
}

void group_end(struct call *call, const MPI_Comm *made)
{
	if (call->comm)
		comm_settle(call->comm, call->result == MPI_SUCCESS ? *made : MPI_COMM_NULL);
	call_end(call, 0);
}

struct comm *shadow_find(const struct table *table, uintptr_t handle)
{
	world_lock();
	struct comm *shadow = (struct comm *)*table_find(table, handle, NEWEST);

	world_unlock();
	return shadow;
}

void shadow_made(struct call *call, struct table *table, uintptr_t made)
{
	if (coll_succeeded(call))
		comm_add_shadow(call->comm, table, made);
	call_end(call, 0);
}

void shadow_freed(struct call *call, struct table *table)
{
	call_end(call, 0);
	if (coll_succeeded(call))
		comm_forget(table, call->comm->entry.handle, call->comm->entry.serial);
}

typedef int name_function(MPI_Comm comm, const char *name);

int name_comm(uintptr_t frame, MPI_Comm handle, const char *name)
{
	struct call call;
	const bool is_traced = call_enter(&call, frame);
	name_function *next = (name_function *)call.next;

	if (!is_traced)
		return next(handle, name);
	/* First, since a communicator from before an attach may be told by its old name. */
	const struct comm *comm = comm_find(handle);

	call.result = next(handle, name);
	if (comm && call.result == MPI_SUCCESS)
		comm_rename(comm, handle);
	return call_leave(&call);
}

typedef int free_function(MPI_Comm *comm);

/* The handle will be used again, so it must be forgotten even if the call is not traced. */
static int free_untraced(free_function *next, MPI_Comm *comm, bool nested)
{
	const uint64_t horizon = table_horizon(&world.comms);
	MPI_Comm handle = comm ? *comm : MPI_COMM_NULL;
	const int result = next(comm);

	if (nested && result == MPI_SUCCESS && world.comm)
		comm_forget(&world.comms, (uintptr_t)handle, horizon);
	return result;
}

int free_comm(uintptr_t frame, MPI_Comm *comm, bool waits)
{
	struct call call;

	if (!call_enter(&call, frame))
		return free_untraced((free_function *)call.next, comm, call_is_nested(frame));
	MPI_Comm handle = comm ? *comm : MPI_COMM_NULL;

	comm_find(handle); /* or a callback could learn it beyond the horizon */
	const uint64_t horizon = table_horizon(&world.comms);

	call_wait(&call, 0, 0);
	if (faults_armed())
		outbox_flush_comm(handle);
	if (waits)
		coll_begin(&call, handle);
	call_returned(&call, ((free_function *)call.next)(comm));
	if (call.result == MPI_SUCCESS)
		comm_forget(&world.comms, (uintptr_t)handle, horizon);
	call_end(&call, 0);
	return call_leave(&call);
}
