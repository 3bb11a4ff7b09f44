#include "agent/nccl/flights.h"

#include <stdlib.h>

#include "agent/core/base/names.h"
#include "agent/core/unseen.h"
#include "agent/core/wait.h"
#include "agent/cuda/follow.h"
#include "agent/nccl/abi.h"

/* Others may still be in a meeting that this rank has left, and must not take it for absent. */
#define MEETING_LINGER_NS (60 * NS_PER_S)

struct flight {
	TAILQ_ENTRY(flight) link;
	struct flight *next_of_thread;
	struct nccl_comm *comm; /* NULL once that is freed */
	const void *handle;
	void *stream;
	struct beacon beacon; /* none for a flight on the host, which runs until it has returned */
	uint64_t number;
	pthread_t caller;
	bool is_on_host, is_captured;
	bool awaits_poll;
	bool has_returned; /* from here on only the watcher touches it */
	bool has_no_end;   /* the device will not say that it has finished */
	uint32_t count, room;
	struct wait_target *targets;
};

TAILQ_HEAD(flight_list, flight);

/* What the watcher is about to show. */
struct view {
	struct wait_target targets[LIMIT_WAIT_TARGETS];
	uint32_t count; /* which may be more than fit */
	uint64_t signature;
	bool has_moved;
	uint32_t landed; /* the name of the last call that ended since the pass before */
	const struct flight *first_queued;
};

static _Thread_local struct flight *own; /* being gathered, or launched and not yet returned */

/* nccl_lock protects these. A captured flight stays, since its graph may be replayed. */
static struct flight_list flying = TAILQ_HEAD_INITIALIZER(flying); /* oldest first */
static uint64_t latest_number, oldest_unfinished;
static _Atomic uint32_t awaiting_poll; /* read without the lock, to keep polls cheap */

static void flight_free(struct flight *flight)
{
	free(flight->targets);
	free(flight);
}

static struct flight *own_flight(const struct nccl_comm *comm)
{
	struct flight *flight = own;

	while (flight && flight->comm != comm)
		flight = flight->next_of_thread;
	return flight;
}

static bool make_room(struct flight *flight)
{
	const uint32_t room = flight->room ? 2 * flight->room : 1;
	struct wait_target *targets = flight->count < flight->room
					      ? flight->targets
					      : realloc(flight->targets, room * sizeof(*targets));

	if (targets && flight->count == flight->room)
		flight->room = room;
	if (targets)
		flight->targets = targets;
	return targets;
}

static void set_peer(struct wait_target *target, const struct nccl_comm *comm, int member)
{
	target->peer = nccl_world_rank(comm, member);
	target->seq = member < 0 ? 0 : (uint64_t)member + 1;
}

void nccl_flights_add(struct nccl_comm *comm, const void *handle, const struct nccl_call *call)
{
	struct flight *flight = own_flight(comm);

	if (!flight && (flight = malloc(sizeof(*flight)))) {
		*flight = (struct flight){.next_of_thread = own,
					  .comm = comm,
					  .handle = handle,
					  .caller = pthread_self(),
					  .is_on_host = true};
		own = flight;
	}
	pthread_mutex_lock(&nccl_lock);
	if (agent_next_comm_name && !call->is_on_host) {
		nccl_comm_offer_name(comm, agent_name_text(agent_next_comm_name));
		agent_next_comm_name = NAME_NONE;
	}
	if (flight && make_room(flight)) {
		struct wait_target *target = &flight->targets[flight->count++];

		*target = (struct wait_target){
			.kind = call->kind, .name = call->name, .comm = comm->id};
		set_peer(target, comm, call->member);
		flight->is_on_host &= call->is_on_host;
		if (!call->is_on_host)
			flight->stream = call->stream;
	} else {
		nccl_comm_lose_count(comm);
	}
	pthread_mutex_unlock(&nccl_lock);
}

static void place_start(struct flight *flight)
{
	struct beacon_pool *pool = flight->comm->beacons;

	flight->is_captured = pool && stream_is_captured(flight->stream);
	flight->beacon = beacon_take(pool);
	if (flight->beacon.word &&
	    beacon_set_after(flight->beacon, BEACON_STARTED, flight->stream, flight->is_captured))
		return;
	if (flight->beacon.word)
		beacon_free(flight->beacon);
	flight->beacon.word = NULL;
	if (pool)
		agent_unseen(API_NCCL, "`hang` cannot follow some operations on the device, as too "
				       "many are queued or captured, or the driver refuses");
}

/* A graph's replays cannot be counted, so its collectives have no number. */
static void take_off(struct flight *flight)
{
	flight->comm->has_flown = true;
	flight->comm->has_captured |= flight->is_captured;
	for (uint32_t i = 0; i < flight->count && !flight->is_captured; i++)
		if (flight->targets[i].kind == TARGET_COLLECTIVE)
			flight->targets[i].seq = ++flight->comm->called;
	flight->number = ++latest_number;
	TAILQ_INSERT_TAIL(&flying, flight, link);
}

void nccl_flights_launch(void)
{
	for (struct flight *flight = own; flight; flight = flight->next_of_thread) {
		if (flight->number)
			continue;
		if (!flight->is_on_host)
			place_start(flight);
		pthread_mutex_lock(&nccl_lock);
		take_off(flight);
		pthread_mutex_unlock(&nccl_lock);
	}
}

/* The stream is known to be usable only on the thread that gave it. */
static void finish(struct flight *flight, int result)
{
	const bool has_end = flight->beacon.word && pthread_equal(flight->caller, pthread_self()) &&
			     beacon_set_after(flight->beacon, BEACON_FINISHED, flight->stream,
					      flight->is_captured);

	if (flight->beacon.word && !has_end && result == NCCL_SUCCESS)
		agent_unseen(API_NCCL, "`hang` cannot follow an operation to its end if another "
				       "thread than its caller learns that it was queued");
	pthread_mutex_lock(&nccl_lock);
	if (result != NCCL_SUCCESS && flight->comm)
		nccl_comm_lose_count(flight->comm);
	flight->has_no_end = !has_end;
	flight->has_returned = true;
	pthread_mutex_unlock(&nccl_lock);
}

void nccl_flights_returned(int result)
{
	for (struct flight *flight; (flight = own);) {
		own = flight->next_of_thread;
		if (!flight->number) {
			flight_free(flight);
		} else if (result != NCCL_IN_PROGRESS) {
			finish(flight, result);
		} else {
			pthread_mutex_lock(&nccl_lock);
			flight->awaits_poll = true;
			awaiting_poll++;
			pthread_mutex_unlock(&nccl_lock);
		}
	}
}

static struct flight *claim_polled(const void *handle)
{
	pthread_mutex_lock(&nccl_lock);
	struct flight *flight = TAILQ_LAST(&flying, flight_list);

	while (flight && !(flight->awaits_poll && (flight->handle == handle || !flight->comm)))
		flight = TAILQ_PREV(flight, flight_list, link);
	if (flight) {
		flight->awaits_poll = false;
		awaiting_poll--;
	}
	pthread_mutex_unlock(&nccl_lock);
	return flight;
}

void nccl_flights_polled(const void *handle)
{
	for (struct flight *flight; awaiting_poll && (flight = claim_polled(handle));)
		finish(flight, NCCL_SUCCESS);
}

void nccl_flights_name_handle(const void *handle)
{
	if (own && !own->handle)
		own->handle = handle;
}

void nccl_flights_name_peer(const struct nccl_comm *comm, enum target_kind kind, int member)
{
	struct flight *flight = own_flight(comm);

	for (uint32_t i = 0; flight && i < flight->count; i++) {
		if (flight->targets[i].kind == kind && !flight->targets[i].seq) {
			set_peer(&flight->targets[i], comm, member);
			return;
		}
	}
}

uint32_t nccl_flights_sited(const struct nccl_comm *comm, uint32_t name, int peer)
{
	const struct flight *flight = own_flight(comm);
	uint32_t found = NAME_NONE;

	for (uint32_t i = 0; flight && i < flight->count; i++) {
		const struct wait_target *target = &flight->targets[i];

		if (target->name == found || (peer >= 0 && target->seq != (uint64_t)peer + 1) ||
		    agent_name_plain(target->name) != name)
			continue;
		if (found)
			return NAME_NONE;
		found = target->name;
	}
	return found;
}

enum nccl_launch nccl_flights_launching(const struct nccl_comm *comm)
{
	const struct flight *flight = own_flight(comm);

	return !flight ? LAUNCH_NONE : flight->is_captured ? LAUNCH_CAPTURES : LAUNCH_QUEUES;
}

void nccl_flights_forget(const struct nccl_comm *comm)
{
	for (struct flight *flight = TAILQ_FIRST(&flying); flight;
	     flight = TAILQ_NEXT(flight, link))
		if (flight->comm == comm)
			flight->comm = NULL;
}

uint64_t nccl_flights_latest(void)
{
	return latest_number;
}

bool nccl_flights_are_over(uint64_t number)
{
	return number < oldest_unfinished;
}

static enum beacon_state state_of(const struct flight *flight)
{
	if (!flight->beacon.word)
		return flight->has_returned ? BEACON_FINISHED : BEACON_STILL_STARTED;
	const enum beacon_state state = beacon_look(flight->beacon);

	return flight->has_no_end && state != BEACON_QUEUED ? BEACON_FINISHED : state;
}

static void add_to_view(struct view *view, const struct flight *flight, enum beacon_state state)
{
	for (uint32_t i = 0; i < flight->count; i++, view->count++)
		if (view->count < LIMIT_WAIT_TARGETS)
			view->targets[view->count] = flight->targets[i];
	view->signature = view->signature * 31 + flight->number;
	view->has_moved |= state == BEACON_STARTED;
}

/* NCCL runs a communicator's kernels in order, whatever their streams. Returns whether it is over.
 */
static bool look_at(struct flight *flight, struct view *view)
{
	const enum beacon_state state = state_of(flight);
	struct nccl_comm *comm = flight->comm;
	const bool is_finished = state == BEACON_FINISHED;

	if (!comm)
		return is_finished || (flight->is_captured && state == BEACON_QUEUED);
	if (flight->is_captured) {
		if (flight->beacon.word && !is_finished && state != BEACON_QUEUED)
			add_to_view(view, flight, state);
		return !flight->beacon.word;
	}
	if (state == BEACON_QUEUED || comm->has_queued) {
		comm->has_queued = true;
		if (!view->first_queued && flight->count)
			view->first_queued = flight;
		return false;
	}
	for (uint32_t i = 0; i < flight->count; i++)
		if (flight->targets[i].kind == TARGET_COLLECTIVE)
			nccl_comm_enter(comm, flight->targets[i].seq, flight->targets[i].name);
	if (!is_finished)
		add_to_view(view, flight, state);
	return is_finished;
}

static void land(struct flight *flight, struct view *view)
{
	if (flight->count)
		view->landed = flight->targets[flight->count - 1].name;
	if (flight->comm && !flight->comm->place)
		flight->comm->meeting_ends_ns = monotonic_ns() + MEETING_LINGER_NS;
	if (flight->beacon.word)
		beacon_free(flight->beacon);
	TAILQ_REMOVE(&flying, flight, link);
	flight_free(flight);
}

/* The wait begins anew only when something has moved: the daemon takes that for progress. */
static void show(struct agent_thread *watcher, struct view *view)
{
	static uint64_t shown;
	uint32_t call = view->targets[0].name;

	if (!view->count && view->first_queued) {
		call = view->first_queued->targets[0].name;
		view->targets[view->count++] = (struct wait_target){
			.kind = TARGET_KERNEL, .name = cuda_stuck_kernel(), .peer = -1};
		view->signature = ~view->first_queued->number;
	}
	/* Most calls come and go between two passes. `hang` should still know which was the last.
	 */
	if (!view->count && view->landed)
		agent_wait_begin(watcher, API_NCCL, view->landed, 0, 0, 0);
	if (!view->count || view->signature != shown || view->has_moved)
		agent_wait_end(watcher);
	const bool fits = view->count <= LIMIT_WAIT_TARGETS;
	const uint32_t count = fits ? view->count : LIMIT_WAIT_TARGETS;

	/* A kernel's name or a peer can become known while the wait goes on. */
	for (uint32_t i = 0; i < count; i++)
		agent_wait_targets(watcher)[i] = view->targets[i];
	if (count && !watcher->shared->wait.flags)
		agent_wait_begin(watcher, API_NCCL, call, 0, fits ? 0 : WAIT_TRUNCATED, count);
	shown = view->signature;
}

void nccl_flights_watch(struct agent_thread *watcher)
{
	struct view view = {0};
	struct flight *next;

	nccl_comms_begin_pass();
	oldest_unfinished = latest_number + 1;
	for (struct flight *flight = TAILQ_FIRST(&flying); flight; flight = next) {
		next = TAILQ_NEXT(flight, link);
		if (look_at(flight, &view) && flight->has_returned)
			land(flight, &view);
		else if (!flight->is_captured && flight->number < oldest_unfinished)
			oldest_unfinished = flight->number;
	}
	show(watcher, &view);
}
