/* One traced call, from its entry to its event. */
#pragma once

#include "agent/core/wait.h"
#include "agent/faults/faults.h"
#include "agent/mpi/backend/comm.h"

/* The call whose callback made this one, if `frame` is not 0. */
struct outer_call {
	uintptr_t frame;
	uint64_t since;
	uint32_t name, target_count;
	uint16_t flags;
	bool is_hushed;
	struct wait_target target;
	struct scratch scratch;
};

/* Each kind of call sets only the members that it uses. */
struct call {
	mpi_function next;
	uint32_t name;
	int result;
	bool obeys_faults;
	uint64_t start; /* ticks; 0 if the call is not recorded */
	uint64_t end;
	struct outer_call outer;

	struct comm *comm;
	struct envelope sent, wanted;
	int dest; /* as the program gave it */
	uint64_t seq;
	unsigned hints; /* of a collective */

	MPI_Request *requests; /* as they were before the call */
	int request_count;
	uint64_t horizon;
	MPI_Request
		request; /* in a send, the outbox's, for the program to get in place of its own */
	MPI_Status *status; /* room for one; apart, so that the rest can stay in registers */
	bool has_status;
	bool lacks_statuses; /* the program gave a Waitall none, and the library minds */
};

/* For a thread of our own, none of whose calls is the program's. */
#define FRAME_ALL_NESTED UINTPTR_MAX

AGENT_INLINE bool call_is_nested(uintptr_t frame)
{
	return frame < mpi_self.frame;
}

void call_resume_outer(struct outer_call outer) PER_ABI(call_resume_outer);

void emit_call_event(uint32_t name, uint64_t start, uint64_t end, int result, int64_t bytes)
	PER_ABI(emit_call_event);

AGENT_INLINE void emit_call(const struct call *call, int64_t bytes)
{
	emit_call_event(call->name, call->start, call->end, call->result, bytes);
}

/* The same for a call that has made a request. */
void emit_request_call(uint32_t name, uint64_t start, uint64_t end, int64_t bytes, uint64_t request)
	PER_ABI(emit_request_call);

/* A step of a request within the call. */
void emit_request_step(const struct call *call, uint64_t request, enum request_action action)
	PER_ABI(emit_request_step);

/* What a `send` or `recv` event says. */
struct message {
	struct envelope envelope;
	int comm_peer; /* the peer's rank in the communicator, or below 0 */
	int64_t bytes;
	uint64_t request; /* its id, or 0 */
	unsigned hints;
};

AGENT_INLINE int64_t hinted_comm(uint64_t comm, unsigned hints)
{
	return (int64_t)(comm | (uint64_t)hints << HINT_SHIFT);
}

AGENT_INLINE void emit_message(enum event_type type, unsigned flags, uint32_t name, uint64_t start,
			       uint64_t end, struct message message)
{
	const struct envelope envelope = message.envelope;
#define MESSAGE_HEAD                                                  \
	[MESSAGE_PEER] = envelope.peer, [MESSAGE_TAG] = envelope.tag, \
	[MESSAGE_BYTES] = message.bytes,                              \
	[MESSAGE_COMM] = hinted_comm(envelope.comm, message.hints)

	if (!(envelope.comm | message.request))
		agent_emit(&agent_self, type, API_MPI, flags, name, start, end,
			   (const int64_t[MESSAGE_FIELDS]){MESSAGE_HEAD});
	else
		agent_emit(
			&agent_self, long_form(type), API_MPI, flags, name, start, end,
			(const int64_t[MESSAGE_FIELDS]){
				MESSAGE_HEAD,
				[MESSAGE_COMM_PEER] = rank_field(envelope.comm, message.comm_peer),
				[MESSAGE_REQUEST] = (int64_t)message.request});
#undef MESSAGE_HEAD
}

/* The message that send_address noted. */
AGENT_INLINE void emit_send(const struct call *call, unsigned flags, int64_t count,
			    MPI_Datatype type, uint64_t request)
{
	emit_message(EVENT_SEND, flags, call->name, call->start, call->end,
		     (struct message){call->sent, call->dest, bytes_of(count, type), request,
				      datatype_of(count, type)});
}

/* A receive belongs to the window in which it completes, whenever its call began. */
AGENT_INLINE void emit_recv(const struct call *call, unsigned flags, struct message message)
{
	const uint64_t since = agent_recording_since();
	const uint64_t start = call->start > since ? call->start : since;
	const uint64_t end = call->end >= start ? call->end : agent_ticks();

	emit_message(EVENT_RECV, flags, call->name, start, end, message);
}

AGENT_INLINE void call_open(struct call *call, uintptr_t frame, bool is_recorded)
{
	call->name = mpi_self.call_name =
		agent_sited(atomic_load_explicit(&hook_door(API_MPI)->name, memory_order_relaxed));
	call->start = is_recorded ? agent_ticks() : 0;
	mpi_self.frame = frame;
}

/* The thread is traced, the world is known, and no call or fault is in the way. */
AGENT_INLINE bool call_is_usual(void)
{
	const uint32_t epoch = atomic_load_explicit(&agent_epoch, memory_order_relaxed);

	return caa_likely(atomic_load_explicit(&world.epoch, memory_order_acquire) == epoch &&
			  agent_self.epoch == epoch && agent_self.is_traced &&
			  !(mpi_self.frame | faults_armed()));
}

AGENT_INLINE void call_prepare(struct call *call)
{
	call->next = (mpi_function)hook_door(API_MPI)->real;
	call->outer.frame = 0;
	call->obeys_faults = false;
}

AGENT_INLINE int call_leave(const struct call *call)
{
	mpi_self.frame = call->outer.frame;
	if (caa_unlikely(call->outer.frame))
		call_resume_outer(call->outer);
	return call->result;
}

AGENT_INLINE struct wait_target *call_targets(void)
{
	return agent_wait_targets(&agent_self);
}

/* Shows the call as in flight; its targets are filled. */
AGENT_INLINE void call_wait(const struct call *call, unsigned flags, uint32_t target_count)
{
	agent_wait_begin(&agent_self, API_MPI, call->name, call->start, flags, target_count);
}

/* The real call has returned. */
AGENT_INLINE void call_returned(struct call *call, int result)
{
	call->result = result;
	call->end = call->start ? agent_ticks() : 0;
}

AGENT_INLINE void call_wait_end(void)
{
	agent_wait_end(&agent_self);
}

/* Whether the arguments are known to be valid, and their sizes are wanted. */
AGENT_INLINE bool call_is_recorded(const struct call *call)
{
	return call->start && call->result == MPI_SUCCESS;
}

/* Ends the call with a `call` event. */
AGENT_INLINE void call_end(const struct call *call, int64_t bytes)
{
	call_wait_end();
	if (call->start)
		emit_call(call, bytes);
}

/* The same, with the id of the request that the call has made, or 0. */
AGENT_INLINE void call_end_request(const struct call *call, int64_t bytes, uint64_t request)
{
	call_wait_end();
	if (call->start && request)
		emit_request_call(call->name, call->start, call->end, bytes, request);
	else if (call->start)
		emit_call(call, bytes);
}

/* Ends a poll that found nothing; its targets are filled. */
AGENT_INLINE void call_end_empty(const struct call *call, unsigned flags, uint32_t target_count)
{
	agent_wait_polled(&agent_self, API_MPI, call->name, flags, target_count);
	if (call->start || agent_self.shared->fold_count)
		agent_fold_poll(&agent_self, API_MPI, call->name, call->start, call->end);
}

AGENT_INLINE bool call_found_nothing(const struct call *call, const int *found)
{
	return call->result == MPI_SUCCESS && !*found;
}

/* The status to pass on: a wildcard's source and a message's size are known only from it. */
AGENT_INLINE MPI_Status *call_status(struct call *call, MPI_Status *status)
{
	return status == MPI_STATUS_IGNORE ? call->status : status;
}

AGENT_INLINE struct wait_target coll_target(const struct call *call)
{
	return (struct wait_target){.kind = TARGET_COLLECTIVE,
				    .name = call->name,
				    .comm = call->comm->id,
				    .seq = call->seq};
}

/* Takes the communicator's next sequence number. False if there is no communicator. */
AGENT_INLINE bool coll_count(struct call *call, struct comm *comm)
{
	call->comm = comm;
	call->seq = 0;
	if (caa_unlikely(!comm))
		return false;
	call->seq = ++comm->collectives;
	agent_comm_enter(comm->shared, call->seq, call->name);
	return true;
}

AGENT_INLINE void coll_wait(struct call *call, struct comm *comm, unsigned flags)
{
	const bool valid = coll_count(call, comm);

	if (valid)
		target_put(call_targets(), coll_target(call));
	call_wait(call, flags, valid);
}
