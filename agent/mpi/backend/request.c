#include "agent/mpi/backend/request.h"

static void recycle(struct entry *entry)
{
	request_recycle((struct request *)entry);
}

bool requests_reset(void)
{
	return table_reset(&world.requests, recycle) && table_reset(&world.messages, recycle) &&
	       table_reset(&world.split_reads, recycle);
}

uint64_t request_add_like(struct table *table, uintptr_t handle, struct comm *comm,
			  struct request model)
{
	uint64_t id = 0;

	world_lock();
	struct request *request = request_add(table, handle, model.target, comm);

	if (request) {
		model.entry = request->entry;
		model.wildcard_comm = request->wildcard_comm;
		*request = model;
		id = request_id(request);
	}
	world_unlock();
	return id;
}

uint64_t request_follow_like(MPI_Request handle, struct comm *comm, struct request model)
{
	if (model.kind == REQUEST_PLAIN && !model.lacks_status && request_is_trivial(handle))
		return 0;
	return request_add_like(&world.requests, (uintptr_t)handle, comm, model);
}

bool any_is_persistent(const MPI_Request *handles, int count)
{
	bool found = false;

	world_lock();
	for (int i = 0; i < count && !found; i++) {
		const struct request *request = request_find(handles[i], NEWEST);

		found = request && request->kind == REQUEST_PERSISTENT;
	}
	world_unlock();
	return found;
}
