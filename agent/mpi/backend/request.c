#include "agent/mpi/backend/request.h"

static void recycle(struct entry *entry)
{
	request_recycle((struct request *)entry);
}

bool requests_reset(void)
{
	return table_reset(&world.requests, recycle) && table_reset(&world.messages, recycle);
}

uint64_t request_follow_like(MPI_Request handle, struct comm *comm, struct request model)
{
	uint64_t id = 0;

	if (!model.persistent && !model.lacks_status && request_is_trivial(handle))
		return 0;
	world_lock();
	struct request *request =
		request_add(&world.requests, (uintptr_t)handle, model.target, comm);

	if (request) {
		model.entry = request->entry;
		model.wildcard_comm = request->wildcard_comm;
		*request = model;
		id = request_id(request);
	}
	world_unlock();
	return id;
}
