/*
 * What runs around the Wait and Test calls. The library nulls the handles that it completes, so
 * each call first remembers them.
 */
#pragma once

#include "agent/mpi/backend/call.h"
#include "agent/mpi/backend/life.h"
#include "agent/mpi/backend/request.h"

/* The targets that a call has filled in. */
struct listing {
	uint32_t count;
	unsigned flags;
};

/* Lists the open ones among `handles`. */
struct listing list_targets(const MPI_Request *handles, int count) PER_ABI(list_targets);

/* `status` is NULL if the request failed or was given up. */
void complete_request(const struct call *call, MPI_Request handle, const MPI_Status *status)
	PER_ABI(complete_request);

/*
 * A read of a file may get less than it asks for. So the event of a call that only begins one is
 * held back until its request completes, or until the call that ends a split read.
 */
void iread_end(struct call *call, int64_t bytes, const MPI_Request *request) PER_ABI(iread_end);
void split_read_begun(struct call *call, MPI_File file) PER_ABI(split_read_begun);
void split_read_ended(struct call *call, MPI_File file, const MPI_Status *status)
	PER_ABI(split_read_ended);

/* After an error that names no request: forgets those that the library has freed. */
void forget_failed(const struct call *call, const MPI_Request *requests) PER_ABI(forget_failed);

AGENT_INLINE struct listing list_target(MPI_Request handle)
{
	if (request_is_trivial(handle))
		return (struct listing){0};
	world_lock();
	const struct request *request = request_find(handle, NEWEST);
	const bool open = request && request->state == REQUEST_OPEN;

	if (open)
		target_put(call_targets(), request->target);
	world_unlock();
	return (struct listing){.count = open};
}

AGENT_INLINE MPI_Status *remember_request(struct call *call, const MPI_Request *request,
					  MPI_Status *status)
{
	call->request = request ? *request : MPI_REQUEST_NULL;
	call->horizon = table_horizon(&world.requests);
	return call_status(call, status);
}

AGENT_INLINE MPI_Status *wait_begin(struct call *call, const MPI_Request *request,
				    MPI_Status *status)
{
	status = remember_request(call, request, status);
	const uint32_t open = list_target(call->request).count;

	call_wait(call, 0, open);
	if (caa_unlikely(call->obeys_faults) && open)
		life_await_any(&call->request, 1);
	return status;
}

AGENT_INLINE void wait_end(struct call *call, const MPI_Request *request, const MPI_Status *status)
{
	const bool succeeded = call->result == MPI_SUCCESS;

	call_wait_end();
	if (request_is_trivial(call->request))
		instant_request_ended(call->request);
	else if (succeeded || *request != call->request)
		complete_request(call, call->request, succeeded ? status : NULL);
	if (call->start)
		emit_call(call, 0);
}

AGENT_INLINE void test_end(struct call *call, const MPI_Request *request, const int *flag,
			   const MPI_Status *status)
{
	if (call_found_nothing(call, flag))
		call_end_empty(call, 0, list_target(call->request).count);
	else if (call->result != MPI_SUCCESS || *flag)
		wait_end(call, request, status);
}

/* A poll that completes nothing. */
AGENT_INLINE void peek_end(struct call *call, MPI_Request handle, const int *flag)
{
	if (call_found_nothing(call, flag))
		call_end_empty(call, 0, list_target(handle).count);
	else
		call_end(call, 0);
}

/* The scratch memory holds the handles, then Waitall's open ones, and then the statuses. */
#define SCRATCH_PER_REQUEST (2 * sizeof(MPI_Request) + sizeof(MPI_Status))

AGENT_INLINE void remember_requests(struct call *call, int count, const MPI_Request *requests)
{
	const size_t bytes = (size_t)count * SCRATCH_PER_REQUEST;
	const bool usable =
		count > 0 && requests &&
		(caa_likely(bytes <= mpi_self.scratch.bytes) || mpi_grow_scratch(bytes));

#ifndef OPEN_MPI
	mpi_self.raised = MPI_SUCCESS;
#endif
	call->horizon = table_horizon(&world.requests);
	call->requests = mpi_self.scratch.memory;
	call->request_count = usable ? count : 0;
	for (int i = 0; i < call->request_count; i++)
		call->requests[i] = requests[i];
}

AGENT_INLINE MPI_Status *call_statuses(const struct call *call, MPI_Status *statuses)
{
	if (statuses != MPI_STATUSES_IGNORE || !call->request_count)
		return statuses;
	return (MPI_Status *)(call->requests + 2 * (size_t)call->request_count);
}

AGENT_INLINE void waitany_begin(struct call *call, int count, const MPI_Request *requests)
{
	remember_requests(call, count, requests);
	const struct listing open = list_targets(call->requests, call->request_count);

	call_wait(call, open.flags | WAIT_FOR_ANY, open.count);
	if (caa_unlikely(call->obeys_faults) && open.count && !open.flags)
		life_await_any(call->requests, call->request_count);
}

AGENT_INLINE void poll_any_end(struct call *call)
{
	const struct listing open = list_targets(call->requests, call->request_count);

	call_end_empty(call, open.flags | WAIT_FOR_ANY, open.count);
}

AGENT_INLINE void any_end(struct call *call, const MPI_Request *requests, const int *index,
			  const MPI_Status *status)
{
	call_wait_end();
	if (call->result != MPI_SUCCESS)
		forget_failed(call, requests);
	else if ((unsigned)*index < (unsigned)call->request_count)
		complete_request(call, call->requests[*index], status);
	call_end(call, 0);
}

AGENT_INLINE void testany_end(struct call *call, const MPI_Request *requests, const int *index,
			      const int *flag, const MPI_Status *status)
{
	if (call_found_nothing(call, flag))
		poll_any_end(call);
	else
		any_end(call, requests, index, status);
}

void some_end(struct call *call, const MPI_Request *requests, const int *count, const int *indices,
	      const MPI_Status *statuses) PER_ABI(some_end);

AGENT_INLINE void testsome_end(struct call *call, const MPI_Request *requests, const int *count,
			       const int *indices, const MPI_Status *statuses)
{
	if (call_found_nothing(call, count))
		poll_any_end(call);
	else
		some_end(call, requests, count, indices, statuses);
}

/* Returns the statuses to pass on. */
MPI_Status *waitall_begin(struct call *call, int count, const MPI_Request *requests,
			  MPI_Status *statuses) PER_ABI(waitall_begin);
void waitall_end(struct call *call, MPI_Request *requests, MPI_Status *statuses)
	PER_ABI(waitall_end);
void testall_end(struct call *call, const MPI_Request *requests, const int *flag,
		 const MPI_Status *statuses) PER_ABI(testall_end);

void free_begin(struct call *call, const MPI_Request *request) PER_ABI(free_begin);
void free_end(struct call *call) PER_ABI(free_end);
