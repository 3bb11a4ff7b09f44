#include "agent/mpi/backend/request.h"

#include "agent/core/emit.h"

static void recycle(struct entry *entry)
{
	request_recycle((struct request *)entry);
}

bool requests_reset(void)
{
	world.instant_requests.open = 0;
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
		model.target.name = request->target.name;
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

static void emit_leak(uint32_t call, uint64_t id)
{
	agent_emit(&agent_self, EVENT_REQUEST, API_MPI, EVENT_NESTED, call, agent_ticks(), 0,
		   (const int64_t[REQUEST_FIELDS]){
			   [REQUEST_ID] = (int64_t)id, [REQUEST_ACTION] = ACTION_LEAK});
}

void requests_report_leaks(void)
{
	const struct instant_requests *instant = &world.instant_requests;
	unsigned count = 0;

	world_lock();
	for (size_t i = 0; i < table_bucket_count(&world.requests); i++) {
		for (const struct entry *it = world.requests.buckets[i]; it; it = it->next) {
			const struct request *request = (const struct request *)it;

			if (request->state != REQUEST_IDLE && count++ < LEAKS_MAX)
				emit_leak(request->target.name, request_id(request));
		}
	}
	for (uint64_t i = 0; i < instant->open && count++ < LEAKS_MAX; i++)
		emit_leak(instant->are_mixed && instant->some_have_ended ? NAME_NONE
									 : instant->first_call,
			  0);
	world_unlock();
}
