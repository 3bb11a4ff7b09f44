/* The requests and matched messages that the program holds. Callers hold the world's lock. */
#pragma once

#include "agent/mpi/backend/comm.h"

enum request_state {
	REQUEST_IDLE,	/* persistent, and not started */
	REQUEST_OPEN,	/* its target is still awaited, as far as we know */
	REQUEST_DONE,	/* seen to be complete, though the program has yet to complete it */
	REQUEST_OPAQUE, /* under way, with no target that could be named */
};

enum __attribute__((packed)) request_kind {
	REQUEST_PLAIN,
	REQUEST_PERSISTENT,
	REQUEST_READ, /* of a file: its call's event waits until the size that was read is known */
};

struct request {
	struct entry entry;
	struct wait_target target;
	struct comm *wildcard_comm; /* held, to translate the source of a receive from any rank */
	int64_t bytes; /* of each start; or the capacity of a read, or of a receive that
			  `lacks_status` */
	int comm_peer; /* of each start, or of such a receive: as the program gave it */
	enum request_state state;
	enum request_kind kind;
	bool lacks_status;
	uint8_t datatype;    /* enum datatype */
	uint64_t start, end; /* of a read's call, whose name is the target's */
};

/* What joins its start to its end in the events. It is never 0, and never used again. */
AGENT_INLINE uint64_t request_id(const struct request *request)
{
	return request->entry.serial;
}

/* False if memory ran out. */
bool requests_reset(void) PER_ABI(requests_reset);

AGENT_INLINE struct request *request_find(MPI_Request handle, uint64_t horizon)
{
	return (struct request *)*table_find(&world.requests, (uintptr_t)handle, horizon);
}

/* Adds an open request, or returns NULL. `comm` matters only to a receive from any rank. */
AGENT_INLINE struct request *request_add(struct table *table, uintptr_t handle,
					 struct wait_target target, struct comm *comm)
{
	struct request *request = (struct request *)world.spare_requests;

	if (caa_likely(request))
		world.spare_requests = request->entry.next;
	else if (!(request = world_alloc(sizeof(*request))))
		return NULL;
	target.name = mpi_self.call_name;
	target_put(&request->target, target);
	request->wildcard_comm = target.peer == PEER_ANY ? comm : NULL;
	if (request->wildcard_comm)
		comm->holders++;
	request->state = REQUEST_OPEN;
	request->kind = REQUEST_PLAIN;
	request->lacks_status = false;
	table_add(table, handle, &request->entry);
	return request;
}

/* The request is no longer in a table. */
AGENT_INLINE void request_recycle(struct request *request)
{
	if (request->wildcard_comm)
		comm_release(request->wildcard_comm);
	request->entry.next = world.spare_requests;
	world.spare_requests = &request->entry;
}

AGENT_INLINE void request_remove(struct table *table, struct entry **link)
{
	struct request *request = (struct request *)*link;

	table_remove(table, link);
	request_recycle(request);
}

/*
 * These follow a request that a call has just made, and take the lock themselves. They return its
 * id, or 0 for one that the library completed at once.
 */
AGENT_INLINE uint64_t request_follow(MPI_Request handle, struct wait_target target,
				     struct comm *comm, enum datatype datatype)
{
	if (request_is_trivial(handle) || target.peer == PEER_NONE)
		return 0;
	world_lock();
	struct request *request = request_add(&world.requests, (uintptr_t)handle, target, comm);
	const uint64_t id = request ? request_id(request) : 0;

	if (request)
		request->datatype = (uint8_t)datatype;
	world_unlock();
	return id;
}

/* For the rarer kinds, whose other members are as in `model`. */
uint64_t request_follow_like(MPI_Request handle, struct comm *comm, struct request model)
	PER_ABI(request_follow_like);
uint64_t request_add_like(struct table *table, uintptr_t handle, struct comm *comm,
			  struct request model) PER_ABI(request_add_like);

/* For one with no target that could be named, such as a file's. */
AGENT_INLINE uint64_t request_follow_opaque(MPI_Request handle)
{
	return request_follow_like(
		handle, NULL,
		(struct request){.target.kind = TARGET_COLLECTIVE, .state = REQUEST_OPAQUE});
}

/*
 * The sends that the library completes at once share one handle, so they can only be counted. Other
 * calls give that handle too, which can hide a leak, but cannot feign one.
 */
AGENT_INLINE void instant_request_made(uint32_t call)
{
	struct instant_requests *instant = &world.instant_requests;

	world_lock();
	if (instant->open++ == 0)
		*instant = (struct instant_requests){.open = 1, .first_call = call};
	else
		instant->are_mixed |= call != instant->first_call;
	world_unlock();
}

/* For any handle that request_is_trivial. */
AGENT_INLINE void instant_request_ended(MPI_Request handle)
{
	if (handle == MPI_REQUEST_NULL)
		return;
	world_lock();
	world.instant_requests.open -= world.instant_requests.open > 0;
	world.instant_requests.some_have_ended = true;
	world_unlock();
}

/* After MPI_Finalize: gives an event for each request that the program has not completed. */
void requests_report_leaks(void) PER_ABI(requests_report_leaks);

bool any_is_persistent(const MPI_Request *handles, int count) PER_ABI(any_is_persistent);

/* hush_begin, for request_progress on these. Where it does not hold, they are not to be asked
 * after. */
AGENT_INLINE struct hush hush_for(const MPI_Request *handles, int count)
{
#ifndef OPEN_MPI
	if (pmpi.peek_ends_persistent && any_is_persistent(handles, count))
		return (struct hush){0};
#endif
	(void)handles, (void)count;
	return hush_begin();
}

enum progress {
	STILL_OPEN,
	COMPLETE,
	FAILED
};

/* Asks after a request without completing it. Like a test, this drives the library.
 */
AGENT_INLINE enum progress request_progress(MPI_Request handle, MPI_Status *status)
{
	int complete = 0;

	status->MPI_ERROR = MPI_SUCCESS;
	if (pmpi.Request_get_status(handle, &complete, status) != MPI_SUCCESS)
		return FAILED;
	if (!complete)
		return STILL_OPEN;
	return status->MPI_ERROR == MPI_SUCCESS ? COMPLETE : FAILED;
}
