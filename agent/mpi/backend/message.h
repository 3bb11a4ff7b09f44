/* What runs around point-to-point calls. The common ones are inline, and the rest in message.c. */
#pragma once

#include "agent/mpi/backend/call.h"
#include "agent/mpi/backend/life.h"
#include "agent/mpi/backend/outbox.h"
#include "agent/mpi/backend/request.h"

/*
 * Makes the message the first target. Returns the destination to pass on: MPI_PROC_NULL if the
 * outbox has taken the message.
 */
AGENT_INLINE int send_address(struct call *call, enum send_mode mode, const void *buf,
			      int64_t count, MPI_Datatype type, int dest, int tag, MPI_Comm comm)
{
	const struct envelope sent = envelope_to(comm_find(comm), dest, tag);

	call->sent = sent;
	call->dest = dest;
	target_put(call_targets(), target_of(TARGET_SEND, sent));
	if (caa_likely(!call->obeys_faults))
		return dest;

	MPI_Request stand_in = MPI_REQUEST_NULL;
	const bool is_taken =
		outbox_offer(mode, &(struct outgoing){call->name, call->start, sent, &stand_in, buf,
						      count, type, dest, comm});

	call->request = stand_in;
	return is_taken ? MPI_PROC_NULL : dest;
}

AGENT_INLINE int send_begin(struct call *call, enum send_mode mode, const void *buf, int64_t count,
			    MPI_Datatype type, int dest, int tag, MPI_Comm comm)
{
	dest = send_address(call, mode, buf, count, type, dest, tag, comm);
	call_wait(call, 0, call->sent.peer != PEER_NONE);
	return dest;
}

AGENT_INLINE void send_end(struct call *call, int64_t count, MPI_Datatype type, uint64_t request)
{
	call_wait_end();
	if (!call->start)
		return;
	if (call->result == MPI_SUCCESS && call->sent.peer != PEER_NONE)
		emit_send(call, 0, count, type, request);
	else
		emit_call(call, 0);
}

AGENT_INLINE int isend_begin(struct call *call, enum send_mode mode, const void *buf, int64_t count,
			     MPI_Datatype type, int dest, int tag, MPI_Comm comm)
{
	call->request = MPI_REQUEST_NULL;
	dest = send_address(call, mode == SEND_SYNCHRONOUS ? SEND_SYNCHRONOUS_REQUEST : mode, buf,
			    count, type, dest, tag, comm);
	call_wait(call, 0, 0);
	return dest;
}

AGENT_INLINE void isend_end(struct call *call, int64_t count, MPI_Datatype type,
			    MPI_Request *request)
{
	uint64_t id = 0;

	if (caa_likely(call->result == MPI_SUCCESS)) {
		if (caa_unlikely(call->obeys_faults && call->request != MPI_REQUEST_NULL)) {
			pmpi.Request_free(request);
			*request = call->request;
		}
		if (request_is_trivial(*request) && call->sent.peer != PEER_NONE)
			instant_request_made(call->name);
		id = request_follow(*request, target_of(TARGET_SEND, call->sent), NULL,
				    DATATYPE_UNKNOWN);
	}
	send_end(call, count, type, id);
}

/*
 * Makes the message the first target. It holds a wildcard's communicator, which another thread may
 * free meanwhile.
 */
AGENT_INLINE void recv_address(struct call *call, int source, int tag, MPI_Comm comm)
{
	call->comm = comm_find(comm);

	const struct envelope wanted = envelope_from(call->comm, source, tag);

	call->wanted = wanted;
	target_put(call_targets(), target_of(TARGET_RECV, wanted));
	if (wanted.peer == PEER_ANY) {
		world_lock();
		call->comm->holders++;
		world_unlock();
	}
}

/* Completes `wanted` from the status. False if no message came. */
AGENT_INLINE bool recv_resolve(struct call *call, const MPI_Status *status)
{
	const bool arrived = call->result == MPI_SUCCESS && call->wanted.peer != PEER_NONE;

	if (arrived)
		call->wanted.tag = status->MPI_TAG;
	if (call->wanted.peer == PEER_ANY) {
		if (arrived)
			call->wanted.peer = comm_peer(call->comm, status->MPI_SOURCE);
		world_lock();
		comm_release(call->comm);
		world_unlock();
	}
	return arrived;
}

AGENT_INLINE struct message received(const struct call *call, MPI_Datatype type, bool is_wildcard,
				     const MPI_Status *status)
{
	return (struct message){call->wanted, status->MPI_SOURCE, status_bytes(status), 0,
				datatype_of(1, type) | (is_wildcard ? HINT_ANY_SOURCE : 0)};
}

AGENT_INLINE MPI_Status *recv_wait(struct call *call, MPI_Status *status)
{
	call_wait(call, 0, call->wanted.peer != PEER_NONE);
	return call_status(call, status);
}

AGENT_INLINE MPI_Status *recv_begin(struct call *call, int source, int tag, MPI_Comm comm,
				    MPI_Status *status)
{
	recv_address(call, source, tag, comm);
	status = recv_wait(call, status);
	if (caa_unlikely(call->obeys_faults) && call->wanted.peer != PEER_NONE)
		life_await_message(source, tag, comm);
	return status;
}

AGENT_INLINE void recv_end(struct call *call, MPI_Datatype type, const MPI_Status *status)
{
	const bool is_wildcard = call->wanted.peer == PEER_ANY;

	if (!recv_resolve(call, status)) {
		call_end(call, 0);
		return;
	}
	call_wait_end();
	if (agent_records(API_MPI))
		emit_recv(call, 0, received(call, type, is_wildcard, status));
}

AGENT_INLINE void irecv_end(struct call *call, MPI_Datatype type, int source, int tag,
			    MPI_Comm handle, const MPI_Request *request)
{
	uint64_t id = 0;

	if (caa_likely(call->result == MPI_SUCCESS)) {
		struct comm *comm = comm_find(handle);

		id = request_follow(*request,
				    target_of(TARGET_RECV, envelope_from(comm, source, tag)), comm,
				    call->start ? datatype_of(1, type) : DATATYPE_UNKNOWN);
	}
	call_end_request(call, 0, id);
}

AGENT_INLINE MPI_Status *sendrecv_begin(struct call *call, int source, int tag, MPI_Comm comm,
					MPI_Status *status)
{
	recv_address(call, source, tag, comm);

	uint32_t count = call->wanted.peer != PEER_NONE;

	if (call->sent.peer != PEER_NONE)
		target_put(&call_targets()[count++], target_of(TARGET_SEND, call->sent));
	call_wait(call, 0, count);
	return call_status(call, status);
}

AGENT_INLINE void sendrecv_end(struct call *call, int64_t count, MPI_Datatype type,
			       MPI_Datatype wanted_type, const MPI_Status *status)
{
	const bool is_wildcard = call->wanted.peer == PEER_ANY;

	call_wait_end();
	if (call_is_recorded(call) && call->sent.peer != PEER_NONE)
		emit_send(call, EVENT_NESTED, count, type, 0);
	if (recv_resolve(call, status) && agent_records(API_MPI))
		emit_recv(call, EVENT_NESTED, received(call, wanted_type, is_wildcard, status));
	if (call->start)
		emit_call(call, 0);
}

/* `message` is NULL unless the probe is a matching one. */
void probe_end(struct call *call, const MPI_Message *message, const MPI_Status *status)
	PER_ABI(probe_end);

AGENT_INLINE void iprobe_end(struct call *call, int source, int tag, MPI_Comm comm, const int *flag,
			     const MPI_Message *message, const MPI_Status *status)
{
	if (call_found_nothing(call, flag)) {
		target_put(call_targets(),
			   target_of(TARGET_RECV, envelope_from(comm_find(comm), source, tag)));
		call_end_empty(call, 0, 1);
	} else if (message && call->result == MPI_SUCCESS) {
		recv_address(call, source, tag, comm);
		probe_end(call, message, status);
	} else {
		call_end(call, 0);
	}
}

MPI_Status *mrecv_begin(struct call *call, const MPI_Message *message, MPI_Status *status)
	PER_ABI(mrecv_begin);
void imrecv_end(struct call *call, const MPI_Request *request) PER_ABI(imrecv_end);
void isendrecv_end(struct call *call, int64_t count, MPI_Datatype sent_type, int64_t capacity,
		   MPI_Datatype type, int source, int tag, MPI_Comm handle,
		   const MPI_Request *request) PER_ABI(isendrecv_end);

/* For a one-sided or a file's request. */
void opaque_end(struct call *call, int64_t bytes, const MPI_Request *request) PER_ABI(opaque_end);

void persistent_end(struct call *call, enum target_kind kind, int64_t count, MPI_Datatype type,
		    int rank, int tag, MPI_Comm handle, const MPI_Request *request)
	PER_ABI(persistent_end);
void start_begin(struct call *call, int count, const MPI_Request *requests) PER_ABI(start_begin);
void start_end(struct call *call, int count, const MPI_Request *requests) PER_ABI(start_end);
