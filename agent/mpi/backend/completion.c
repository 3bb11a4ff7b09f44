#include "agent/mpi/backend/completion.h"

#include <sched.h>

#include "agent/core/base/names.h"
#include "agent/mpi/backend/message.h"

/* A threaded Waitall lets other threads run once it has polled this often. */
#define ROUNDS_BEFORE_YIELDING 64
/* A run of MPI_Testall checks its requests at each power of two, and then this often. */
#define TESTALL_CHECK_PERIOD 256

struct listing list_targets(const MPI_Request *handles, int count)
{
	struct wait_target *targets = call_targets();
	struct listing listing = {0};

	world_lock();
	for (int i = 0; i < count; i++) {
		if (request_is_trivial(handles[i]))
			continue;
		const struct request *request = request_find(handles[i], NEWEST);

		if (!request || request->state == REQUEST_OPAQUE) {
			listing.flags = WAIT_TRUNCATED;
		} else if (request->state == REQUEST_OPEN) {
			if (listing.count == LIMIT_WAIT_TARGETS) {
				listing.flags = WAIT_TRUNCATED;
				break;
			}
			targets[listing.count++] = request->target;
		}
	}
	world_unlock();
	return listing;
}

/* False if the request received no message. */
static bool read_arrival(const struct request *request, const MPI_Status *status,
			 struct message *arrival)
{
	if (request->target.kind != TARGET_RECV)
		return false;
	arrival->envelope = envelope_of(&request->target);
	arrival->hints = request->datatype | (request->wildcard_comm ? HINT_ANY_SOURCE : 0U);
	if (caa_unlikely(request->lacks_status)) {
		arrival->bytes = request->bytes;
		arrival->comm_peer = request->comm_peer;
		if (request->wildcard_comm)
			arrival->envelope.peer = PEER_OUTSIDE;
		return true;
	}
	arrival->bytes = status_bytes(status);
	arrival->comm_peer = status->MPI_SOURCE;
	arrival->envelope.tag = status->MPI_TAG;
	if (request->wildcard_comm)
		arrival->envelope.peer = comm_peer(request->wildcard_comm, status->MPI_SOURCE);
	return !status_cancelled(status);
}

/* How a request ended that brought no message. */
static enum request_action ending_of(const struct call *call, const struct request *request,
				     const MPI_Status *status)
{
	if (status)
		return request->target.kind == TARGET_RECV ? ACTION_CANCEL : ACTION_COMPLETE;
	return call->result == MPI_SUCCESS ? ACTION_FREE : ACTION_FAIL;
}

static struct request held_read(const struct call *call, int64_t bytes)
{
	return (struct request){.target = {.kind = TARGET_COLLECTIVE, .name = call->name},
				.bytes = bytes,
				.state = REQUEST_OPAQUE,
				.kind = REQUEST_READ,
				.start = call->start,
				.end = call->end};
}

static void emit_read(const struct request *read, int64_t bytes, uint64_t request)
{
	emit_request_call(read->target.name, read->start, read->end, bytes, request);
	agent_expect_events(&agent_self, -1);
}

/* If the event is held back and the process ends, it counts as lost. */
static void end_held(const struct call *call, bool is_held, int64_t bytes)
{
	if (is_held) {
		call_wait_end();
		agent_expect_events(&agent_self, 1);
	} else {
		call_end(call, bytes);
	}
}

void iread_end(struct call *call, int64_t bytes, const MPI_Request *request)
{
	if (!call_is_recorded(call) || request_is_trivial(*request))
		opaque_end(call, bytes, request);
	else
		end_held(call, request_follow_like(*request, NULL, held_read(call, bytes)), bytes);
}

void split_read_begun(struct call *call, MPI_File file)
{
	end_held(call,
		 call_is_recorded(call) && request_add_like(&world.split_reads, (uintptr_t)file,
							    NULL, held_read(call, 0)),
		 0);
}

void split_read_ended(struct call *call, MPI_File file, const MPI_Status *status)
{
	call_wait_end();
	world_lock();
	struct entry **link = table_find(&world.split_reads, (uintptr_t)file, NEWEST);

	if (*link) {
		emit_read((const struct request *)*link,
			  call->result == MPI_SUCCESS ? status_bytes(status) : 0, 0);
		request_remove(&world.split_reads, link);
	}
	world_unlock();
	call_end(call, 0);
}

/* A read that is given up keeps the size that was asked for. The caller holds the lock. */
static __attribute__((noinline)) void retire_special(int result, struct entry **link,
						     const MPI_Status *status, bool freed)
{
	struct request *request = (struct request *)*link;

	if (request->kind == REQUEST_READ)
		emit_read(request,
			  status		  ? status_bytes(status)
			  : result == MPI_SUCCESS ? request->bytes
						  : 0,
			  request_id(request));
	if (request->kind == REQUEST_PERSISTENT && !freed)
		request->state = REQUEST_IDLE;
	else
		request_remove(&world.requests, link);
}

AGENT_INLINE void retire(const struct call *call, MPI_Request handle, const MPI_Status *status,
			 bool freed)
{
	struct message arrival = {0};
	enum request_action ending = ACTION_COMPLETE;
	bool arrived = false;

	if (request_is_trivial(handle)) {
		instant_request_ended(handle);
		return;
	}
	world_lock();
	struct entry **link = table_find(&world.requests, (uintptr_t)handle, call->horizon);
	struct request *request = (struct request *)*link;

	if (request && agent_records(API_MPI) && request->state != REQUEST_IDLE) {
		arrival.request = request_id(request);
		arrived = status && read_arrival(request, status, &arrival);
		ending = ending_of(call, request, status);
	}
	if (request && caa_unlikely(request->kind != REQUEST_PLAIN))
		retire_special(call->result, link, status, freed);
	else if (request)
		request_remove(&world.requests, link);
	world_unlock();
	if (arrived)
		emit_recv(call, EVENT_NESTED, arrival);
	else if (arrival.request)
		emit_request_step(call, arrival.request, ending);
}

void complete_request(const struct call *call, MPI_Request handle, const MPI_Status *status)
{
	retire(call, handle, status, !status);
}

void forget_failed(const struct call *call, const MPI_Request *requests)
{
	for (int i = 0; i < call->request_count; i++)
		if (requests[i] != call->requests[i])
			complete_request(call, call->requests[i], NULL);
}

/* MPICH 5 returns success once the program's own handler has had the error. */
AGENT_INLINE int error_of(const struct call *call)
{
#ifdef OPEN_MPI
	return call->result;
#else
	return call->result ?: mpi_self.raised;
#endif
}

/* Whether the statuses say which requests succeeded, though the call as a whole did not. */
static __attribute__((cold)) bool error_is_in_statuses(const struct call *call)
{
	int class = MPI_ERR_UNKNOWN;

	pmpi.Error_class(error_of(call), &class);
	return class == MPI_ERR_IN_STATUS;
}

static __attribute__((cold)) void complete_despite_error(const struct call *call, int index,
							 const MPI_Request *requests,
							 const MPI_Status *status)
{
	if (status->MPI_ERROR == MPI_SUCCESS)
		complete_request(call, call->requests[index], status);
	else if (requests[index] != call->requests[index])
		complete_request(call, call->requests[index], NULL);
}

/* Status i is that of request indices[i], or without `indices` that of request i. */
AGENT_INLINE void complete_several(struct call *call, const MPI_Request *requests, const int *count,
				   const int *indices, const MPI_Status *statuses)
{
	const bool succeeded = error_of(call) == MPI_SUCCESS;

	call_wait_end();
	if (!succeeded && !error_is_in_statuses(call)) {
		forget_failed(call, requests);
	} else {
		for (int i = 0; i < *count && i < call->request_count; i++) {
			const int index = indices ? indices[i] : i;

			if (!succeeded)
				complete_despite_error(call, index, requests, &statuses[i]);
			else
				retire(call, call->requests[index], &statuses[i], false);
		}
	}
	if (call->start)
		emit_call(call, 0);
}

void some_end(struct call *call, const MPI_Request *requests, const int *count, const int *indices,
	      const MPI_Status *statuses)
{
	complete_several(call, requests, count, indices, statuses);
}

AGENT_INLINE void all_end(struct call *call, const MPI_Request *requests,
			  const MPI_Status *statuses)
{
	complete_several(call, requests, &call->request_count, NULL, statuses);
}

/*
 * Copies the call's open requests to `open`. Returns their number, or -1 if there is one that only
 * the real call is sure to bring forward: a file's, say. The first one becomes the first target.
 */
AGENT_INLINE int collect_open(const struct call *call, MPI_Request *open)
{
	int count = 0;

	world_lock();
	for (int i = 0; i < call->request_count && count >= 0; i++) {
		if (request_is_trivial(call->requests[i]))
			continue;
		const struct request *request = request_find(call->requests[i], NEWEST);

		if (!request || request->state == REQUEST_OPAQUE) {
			count = -1;
		} else if (request->state == REQUEST_OPEN) {
			if (!count)
				target_put(call_targets(), request->target);
			open[count++] = call->requests[i];
		}
	}
	world_unlock();
	return count;
}

/* Drops complete requests until one is left. Returns how many are left, or -1 if one failed. */
static int drop_complete(MPI_Request *open, int count)
{
	MPI_Status status;
	int kept = 0;

	for (int i = 0; i < count; i++) {
		const bool last = kept == 0 && i == count - 1;
		const enum progress progress =
			last ? STILL_OPEN : request_progress(open[i], &status);

		if (progress == FAILED)
			return -1;
		if (progress == STILL_OPEN)
			open[kept++] = open[i];
	}
	return kept;
}

static void show_open(const struct call *call, const MPI_Request *open, int count)
{
	const struct listing listing =
		count == 1 ? list_target(open[0]) : list_targets(open, count);

	call_wait(call, count < 0 ? WAIT_TRUNCATED : listing.flags, listing.count);
}

/*
 * Nobody can tell from outside which requests a blocked MPI_Waitall still lacks. So this does the
 * waiting, with the polls that the library would make itself, until one request is left; the real
 * call then waits for that one and completes them all.
 */
static int await_all_but_one(const struct call *call, MPI_Request *open, int left)
{
	const struct hush hush = hush_for(open, left);

	if (left > 1) {
		call_wait(call, WAIT_TRUNCATED, 0);
		left = hush.holds ? drop_complete(open, left) : -1;
	}
	show_open(call, open, left);
	for (uint64_t round = 0; left > 1; round++) {
		const int before = left;

		left = drop_complete(open, left);
		if (left != before)
			show_open(call, open, left);
		else if (world.threaded && round >= ROUNDS_BEFORE_YIELDING)
			sched_yield();
		if (caa_unlikely(faults_armed()))
			life_obey_faults();
	}
	hush_end(hush);
	return left;
}

#ifdef OPEN_MPI

/*
 * Open MPI 5 passes over a truncation unless it is given statuses. So it gets none, and they are
 * read beforehand, which means waiting for the last request here too.
 */
static MPI_Status *statuses_to_pass(const struct call *call, MPI_Status *ours, bool can_poll)
{
	for (int i = 0; can_poll && i < call->request_count; i++)
		while (!request_is_trivial(call->requests[i]) &&
		       request_progress(call->requests[i], &ours[i]) == STILL_OPEN)
			if (world.threaded)
				sched_yield();
	return can_poll ? MPI_STATUSES_IGNORE : ours;
}

/* A request that is left over has failed, whatever the call returned. */
static void end_without_statuses(struct call *call, MPI_Request *requests, MPI_Status *passed)
{
	const MPI_Status *statuses = call_statuses(call, MPI_STATUSES_IGNORE);

	if (passed != MPI_STATUSES_IGNORE) {
		all_end(call, requests, passed);
		return;
	}
	call_wait_end();
	if (call->result != MPI_SUCCESS)
		forget_failed(call, requests);
	for (int i = 0; call->result == MPI_SUCCESS && i < call->request_count; i++)
		if (requests[i] == MPI_REQUEST_NULL || any_is_persistent(&requests[i], 1))
			complete_request(call, call->requests[i], &statuses[i]);
	if (call->start)
		emit_call(call, 0);
}

#else

static MPI_Status *statuses_to_pass(const struct call *call, MPI_Status *ours, bool can_poll)
{
	(void)call, (void)can_poll;
	return ours;
}

/* With statuses, MPICH stops at the first request that failed. Without, it completes the rest. */
static void end_without_statuses(struct call *call, MPI_Request *requests, MPI_Status *statuses)
{
	if (error_of(call) != MPI_SUCCESS && error_is_in_statuses(call)) {
		const struct hush hush = hush_begin();

		for (int i = 0; hush.holds && i < call->request_count; i++) {
			int is_done = statuses[i].MPI_ERROR != MPI_ERR_PENDING, error = MPI_SUCCESS;

			while (!is_done && error == MPI_SUCCESS)
				statuses[i].MPI_ERROR = error =
					pmpi.Test(&requests[i], &is_done, &statuses[i]);
		}
		hush_end(hush);
	}
	all_end(call, requests, statuses);
}

#endif

void waitall_end(struct call *call, MPI_Request *requests, MPI_Status *statuses)
{
	if (call->lacks_statuses)
		end_without_statuses(call, requests, statuses);
	else
		all_end(call, requests, statuses);
}

MPI_Status *waitall_begin(struct call *call, int count, const MPI_Request *requests,
			  MPI_Status *statuses)
{
	remember_requests(call, count, requests);
	MPI_Request *open = call->requests + call->request_count;
	int left = collect_open(call, open);

	if (left == 0 || left == 1)
		call_wait(call, 0, (uint32_t)left);
	else
		left = await_all_but_one(call, open, left);
	if (caa_unlikely(call->obeys_faults) && left == 1)
		life_await_any(open, 1);

	MPI_Status *ours = call_statuses(call, statuses);

	call->lacks_statuses = ours != statuses && pmpi.statuses_change_errors;
	return call->lacks_statuses ? statuses_to_pass(call, ours, left >= 0) : ours;
}

static void mark_complete(const struct call *call)
{
	MPI_Request *open = call->requests + call->request_count;
	const int count = collect_open(call, open);
	const struct hush hush = hush_for(open, count);
	MPI_Status status;

	/* Naming no request is better than naming one that may be complete. */
	for (int i = 0; i < count; i++) {
		if (hush.holds && request_progress(open[i], &status) == STILL_OPEN)
			continue;
		world_lock();
		struct request *request = request_find(open[i], NEWEST);

		if (request)
			request->state = REQUEST_DONE;
		world_unlock();
	}
	hush_end(hush);
}

void testall_end(struct call *call, const MPI_Request *requests, const int *flag,
		 const MPI_Status *statuses)
{
	if (!call_found_nothing(call, flag)) {
		mpi_self.empty_testalls = 0;
		if (call->result != MPI_SUCCESS || *flag)
			all_end(call, requests, statuses);
		return;
	}
	const uint32_t run = ++mpi_self.empty_testalls;

	if (call->request_count > 1 && run > 1 &&
	    ((run & (run - 1)) == 0 || run % TESTALL_CHECK_PERIOD == 0))
		mark_complete(call);
	const struct listing open = list_targets(call->requests, call->request_count);

	call_end_empty(call, open.flags, open.count);
}

/* A receive that is freed is never waited for, so this is the last chance to see its message. */
void free_begin(struct call *call, const MPI_Request *request)
{
	remember_request(call, request, MPI_STATUS_IGNORE);
	call_wait(call, 0, 0);
	world_lock();
	const struct request *known = request_find(call->request, NEWEST);
	const bool receives =
		known && known->target.kind == TARGET_RECV && known->state != REQUEST_IDLE;

	world_unlock();
	call->has_status = false;
	if (!receives || !call->start)
		return;
	const struct hush hush = hush_begin();
	const enum progress progress =
		hush.holds ? request_progress(call->request, call->status) : STILL_OPEN;

	hush_end(hush);
	call->has_status = progress == COMPLETE;
	if (progress == STILL_OPEN) {
		agent_log(
			"MPI_Request_free gave up a receive before its message came: it counts as a lost event");
		agent_count_lost(1);
	}
}

void free_end(struct call *call)
{
	call_wait_end();
	if (call->result == MPI_SUCCESS)
		retire(call, call->request, call->has_status ? call->status : NULL, true);
	call_end(call, 0);
}
