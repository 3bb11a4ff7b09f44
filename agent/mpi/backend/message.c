/* Matched probes and persistent requests. */
#include "agent/mpi/backend/message.h"

#include "agent/core/base/names.h"

void probe_end(struct call *call, const MPI_Message *message, const MPI_Status *status)
{
	if (recv_resolve(call, status) && message) {
		world_lock();
		request_add(&world.messages, (uintptr_t)*message,
			    target_of(TARGET_RECV, call->wanted), NULL);
		world_unlock();
	}
	call_end(call, 0);
}

MPI_Status *mrecv_begin(struct call *call, const MPI_Message *message, MPI_Status *status)
{
	world_lock();
	struct entry **link =
		table_find(&world.messages, message ? (uintptr_t)*message : 0, NEWEST);

	call->wanted = (struct envelope){.peer = PEER_NONE};
	if (*link) {
		call->wanted = envelope_of(&((const struct request *)*link)->target);
		request_remove(&world.messages, link);
	}
	world_unlock();
	target_put(call_targets(), target_of(TARGET_RECV, call->wanted));
	return recv_wait(call, status);
}

void imrecv_end(struct call *call, const MPI_Request *request)
{
	const struct wait_target target = target_of(TARGET_RECV, call->wanted);

	call_end_request(call, 0,
			 call->result == MPI_SUCCESS
				 ? request_follow(*request, target, NULL, DATATYPE_UNKNOWN)
				 : 0);
}

void isendrecv_end(struct call *call, int64_t count, MPI_Datatype sent_type, int64_t capacity,
		   MPI_Datatype type, int source, int tag, MPI_Comm handle,
		   const MPI_Request *request)
{
	struct comm *comm = comm_find(handle);
	const struct envelope wanted = envelope_from(comm, source, tag);
	uint64_t id = 0;

	if (call->result == MPI_SUCCESS && wanted.peer == PEER_NONE)
		id = request_follow_opaque(*request);
	else if (call->result == MPI_SUCCESS)
		id = request_follow_like(*request, comm,
					 (struct request){.target = target_of(TARGET_RECV, wanted),
							  .bytes = bytes_of(capacity, type),
							  .comm_peer = source,
							  .state = REQUEST_OPEN,
							  .lacks_status = true});
	call_wait_end();
	if (call_is_recorded(call) && call->sent.peer != PEER_NONE)
		emit_send(call, EVENT_NESTED, count, sent_type, id);
	call_end_request(call, 0, id);
}

void opaque_end(struct call *call, int64_t bytes, const MPI_Request *request)
{
	call_end_request(call, bytes,
			 call->result == MPI_SUCCESS ? request_follow_opaque(*request) : 0);
}

void persistent_end(struct call *call, enum target_kind kind, int64_t count, MPI_Datatype type,
		    int rank, int tag, MPI_Comm handle, const MPI_Request *request)
{
	uint64_t id = 0;

	if (call->result == MPI_SUCCESS) {
		struct comm *comm = comm_find(handle);
		const struct envelope envelope = kind == TARGET_SEND
							 ? envelope_to(comm, rank, tag)
							 : envelope_from(comm, rank, tag);

		id = request_follow_like(
			*request, comm,
			(struct request){.target = target_of(kind, envelope),
					 .datatype =
						 datatype_of(kind == TARGET_SEND ? count : 1, type),
					 .bytes = bytes_of(count, type),
					 .comm_peer = rank,
					 .kind = REQUEST_PERSISTENT});
	}
	call_end_request(call, 0, id);
}

/* Gives a copy, so that the caller need hold no lock. False if the request is not known. */
static bool look_up(MPI_Request handle, struct request *copy, bool start)
{
	world_lock();
	struct request *request = request_find(handle, NEWEST);

	if (request && start && request->target.peer != PEER_NONE)
		request->state =
			request->target.kind == TARGET_COLLECTIVE ? REQUEST_OPAQUE : REQUEST_OPEN;
	if (request)
		*copy = *request;
	world_unlock();
	return request;
}

static bool is_send(const struct request *request)
{
	return request->target.kind == TARGET_SEND && request->target.peer != PEER_NONE;
}

/* The messages of one call travel side by side, so their delays all count from its start. */
static __attribute__((cold)) void delay_start(struct call *call, int count,
					      const MPI_Request *requests)
{
	const int64_t now = monotonic_ns();
	struct request request;

	for (int i = 0; requests && i < count; i++) {
		if (look_up(requests[i], &request, false) && is_send(&request))
			outbox_hold_sender(
				&(struct outgoing){.name = call->name,
						   .start = call->start,
						   .envelope = envelope_of(&request.target)},
				now);
	}
}

void start_begin(struct call *call, int count, const MPI_Request *requests)
{
	if (caa_unlikely(call->obeys_faults))
		delay_start(call, count, requests);
	call_wait(call, 0, 0);
}

static __attribute__((cold)) void report_unknown_start(void)
{
	agent_log(
		"a persistent MPI request predates the tracing: each start of it counts as a lost event");
	agent_count_lost(1);
}

void start_end(struct call *call, int count, const MPI_Request *requests)
{
	int64_t collective_bytes = 0;
	struct request request;

	call_wait_end();
	for (int i = 0; call->result == MPI_SUCCESS && i < count; i++) {
		const bool known = look_up(requests[i], &request, true);

		if (!call->start)
			continue;
		if (!known)
			report_unknown_start();
		else if (is_send(&request))
			emit_message(EVENT_SEND, EVENT_NESTED, call->name, call->start, call->end,
				     (struct message){envelope_of(&request.target),
						      request.comm_peer, request.bytes,
						      request_id(&request), request.datatype});
		else if (request.state != REQUEST_IDLE)
			emit_request_step(call, request_id(&request), ACTION_START);
		if (known && request.target.kind == TARGET_COLLECTIVE)
			collective_bytes += request.bytes;
	}
	call_end(call, collective_bytes);
}
