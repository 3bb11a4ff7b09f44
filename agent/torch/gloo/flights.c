#include "agent/torch/gloo/flights.h"

#include <pthread.h>
#include <sys/param.h>

#include "agent/core/base/memory.h"
#include "agent/core/base/names.h"
#include "agent/core/runtime.h"
#include "agent/core/unseen.h"
#include "agent/torch/phase.h"
#include "lib/abi/hints.h"

#define FLIGHTS 4096
/* A collective that no call is seen to wait for is shown to `hang` after this long. */
#define NEGLECTED_NS NS_PER_S

struct flight {
	struct operation operation;
	const void *work;
	int64_t began_ns;
	uint32_t name, tid, epoch;
	bool is_done, is_awaited, is_settled; /* the last: a wait for it has returned */
	bool is_of_backward;
};

/* Guards the rest. No call of PyTorch's is made under it. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct flight *flights; /* the latest, by number, which is also their request's id */
static uint64_t latest, oldest_undone = 1, first_gradient = 1;
static unsigned undone_count;

static struct flight *flight_at(uint64_t number)
{
	return &flights[number % FLIGHTS];
}

static uint64_t oldest_kept(void)
{
	return latest < FLIGHTS ? 1 : latest - FLIGHTS + 1;
}

/* Newest first, as addresses are used again. 0 if there is none. */
static uint64_t number_of(const void *work)
{
	for (uint64_t number = latest; number >= oldest_kept(); number--)
		if (flight_at(number)->work == work)
			return number;
	return 0;
}

static void mark_done(struct flight *flight)
{
	if (!flight->is_done && !--undone_count)
		agent_set_status(STATUS_IN_BACKGROUND, false);
	flight->is_done = true;
}

static struct wait_target target_of(const struct flight *flight)
{
	const struct operation *operation = &flight->operation;
	const int32_t peer = world_rank_of(operation->group, operation->member);
	const bool is_collective = operation->kind == TARGET_COLLECTIVE;

	return (struct wait_target){operation->kind,
				    flight->name,
				    is_collective	    ? -1
				    : operation->member < 0 ? PEER_ANY
							    : peer,
				    is_collective ? peer + 1 : operation->tag,
				    operation->group->id,
				    operation->seq};
}

static unsigned hints_of(const struct operation *operation)
{
	return operation->has_equal_parts && operation->bytes ? HINT_EQUAL_SIZE : 0;
}

/* As hints.h says: gloo aborts a rank that gets more than it expects, before any event. */
static void show_arguments(struct agent_thread *thread, const struct operation *operation)
{
	agent_wait_targets(thread)[1] = (struct wait_target){
		.peer = (int32_t)operation->group->size,
		.tag = (int32_t)(hints_of(operation) | operation->reduction << HINT_BITS),
		.comm = arguments_stamp(operation->group->id, operation->seq),
		.seq = (uint64_t)operation->bytes};
}

static void emit(struct agent_thread *thread, const struct flight *flight, uint64_t number,
		 unsigned flags, uint64_t end)
{
	const struct operation *operation = &flight->operation;
	const struct group *group = operation->group;
	const int64_t peer = world_rank_of(group, operation->member);
	const int64_t collective[COLL_FIELDS] = {
		[COLL_COMM] = (int64_t)(group->id | (uint64_t)hints_of(operation) << HINT_SHIFT),
		[COLL_SEQ] = (int64_t)operation->seq,
		[COLL_BYTES] = operation->bytes,
		[COLL_ROOT] = peer,
		[COLL_SIZE] = group->size,
		[COLL_OP] = operation->reduction,
		[COLL_COMM_ROOT] = operation->member + 1,
		[COLL_REQUEST] = (int64_t)number};
	const int64_t message[MESSAGE_FIELDS] = {[MESSAGE_PEER] = peer,
						 [MESSAGE_TAG] = operation->tag,
						 [MESSAGE_BYTES] = operation->bytes,
						 [MESSAGE_COMM] = (int64_t)group->id,
						 [MESSAGE_COMM_PEER] = operation->member + 1,
						 [MESSAGE_REQUEST] = (int64_t)number};
	const enum event_type type = operation->kind == TARGET_COLLECTIVE ? EVENT_COLL
				     : operation->kind == TARGET_SEND	  ? EVENT_SEND
									  : EVENT_RECV;

	if (thread && flight->operation.start && flight->epoch == thread->epoch)
		agent_emit_as(thread, flight->tid, long_form(type), API_GLOO, flags, flight->name,
			      flight->operation.start, end,
			      type == EVENT_COLL ? collective : message);
}

/* An earlier session's may have ended while no hook was bound. */
static bool is_under_way(const struct flight *flight)
{
	return !flight->is_done && flight->epoch == agent_epoch;
}

/* The program may wait for a Future, or poll, and neither passes a hook. */
static void show_neglected(void)
{
	static uint64_t shown;
	struct flight flight = {0};
	uint64_t number = 0;

	pthread_mutex_lock(&lock);
	oldest_undone = MAX(oldest_undone, oldest_kept());
	while (oldest_undone <= latest &&
	       (!is_under_way(flight_at(oldest_undone)) ||
		flight_at(oldest_undone)->operation.kind != TARGET_COLLECTIVE))
		oldest_undone++;
	if (oldest_undone <= latest)
		flight = *flight_at(oldest_undone);
	if (flight.work && !flight.is_awaited && !flight.is_of_backward &&
	    monotonic_ns() - flight.began_ns > NEGLECTED_NS)
		number = oldest_undone;
	pthread_mutex_unlock(&lock);

	struct agent_thread *thread = number != shown ? agent_thread() : NULL;

	shown = number;
	if (thread)
		agent_wait_targets(thread)[0] =
			number ? target_of(&flight) : (struct wait_target){0};
	if (thread)
		agent_wait_begin(thread, number ? API_GLOO : API_NONE, number ? flight.name : 0, 0,
				 0, number != 0);
	if (thread && !number)
		agent_wait_end(thread);
}

static void forked(void)
{
	pthread_mutex_init(&lock, NULL);
}

static void keep(const struct flight *flight)
{
	pthread_mutex_lock(&lock);
	flights = flights ?: map_sparse(FLIGHTS * sizeof(*flights));
	if (latest && flight_at(latest)->epoch != flight->epoch)
		for (uint64_t number = oldest_kept(); number <= latest; number++)
			mark_done(flight_at(number));

	struct flight *place = flights ? flight_at(++latest) : NULL;
	const bool loses_one =
		place ? place->operation.start && !place->is_done : flight->operation.start;

	if (place) {
		undone_count += !place->work || place->is_done;
		*place = *flight;
		agent_set_status(STATUS_IN_BACKGROUND, true);
	}
	pthread_mutex_unlock(&lock);
	if (loses_one)
		agent_count_lost(1);
}

void flight_begin(struct agent_thread *thread, const struct operation *operation, const void *work)
{
	static const struct agent_runtime runtime = {.poll = show_neglected, .forked = forked};
	static _Atomic uint32_t added_in; /* an epoch */
	struct shared_comm *shared = group_shared(operation->group, thread);
	struct flight flight = {*operation,
				work,
				.name = torch_sited(operation->names->own),
				.began_ns = monotonic_ns(),
				.tid = thread->tid,
				.epoch = thread->epoch,
				.is_of_backward = backward_is_running() &&
						  operation->kind == TARGET_COLLECTIVE};

	if (atomic_exchange(&added_in, thread->epoch) != thread->epoch)
		agent_add_runtime(&runtime);
	if (operation->kind == TARGET_COLLECTIVE)
		agent_comm_enter(shared, operation->seq, flight.name);
	/* It is the thread's latest call, though it does not block. A call that does goes first. */
	if (!thread->shared->wait.flags) {
		agent_wait_targets(thread)[0] = target_of(&flight);
		show_arguments(thread, operation);
		agent_wait_begin(thread, API_GLOO, flight.name, flight.operation.start, 0, 1);
		agent_wait_end(thread);
	}
	keep(&flight);
}

/* What fails after the process's own failure makes no victim of it. */
void note_peer_failure(bool has_failed)
{
	if (!agent_page->life.last_words &&
	    has_failed != !!(agent_page->status.flags & STATUS_PEER_FAILED))
		agent_set_status(STATUS_PEER_FAILED, has_failed);
}

void flight_finish(const void *work, bool has_failed)
{
	struct flight flight = {0};

	pthread_mutex_lock(&lock);
	const uint64_t number = number_of(work);

	if (number && !flight_at(number)->is_done) {
		mark_done(flight_at(number));
		flight = *flight_at(number);
	}
	pthread_mutex_unlock(&lock);
	if (flight.work && has_failed)
		note_peer_failure(true);
	if (flight.operation.start)
		emit(agent_thread(), &flight, number, has_failed ? EVENT_UNFINISHED : 0,
		     agent_ticks());
}

static bool is_among(const struct awaiting *awaiting, uint64_t number)
{
	return number >= oldest_kept() && !flight_at(number)->is_settled &&
	       (!awaiting->is_for_gradients || flight_at(number)->is_of_backward);
}

bool flights_await(struct agent_thread *thread, const void *work, struct awaiting *awaiting)
{
	struct wait_target *targets = agent_wait_targets(thread);
	struct operation operation = {0};

	pthread_mutex_lock(&lock);
	const uint64_t last = work ? number_of(work) : latest;

	*awaiting = (struct awaiting){work ? last : MAX(first_gradient, oldest_kept()), last,
				      .is_for_gradients = !work};
	first_gradient = work ? first_gradient : latest + 1;
	for (uint64_t number = awaiting->first; number <= last; number++) {
		if (!is_among(awaiting, number))
			continue;

		struct flight *flight = flight_at(number);

		/* Whoever is absent from any of them is absent from the last, so that tells all. */
		operation = flight->operation;
		targets[0] = target_of(flight);
		flight->is_awaited = true;
	}
	pthread_mutex_unlock(&lock);
	if (!operation.names)
		return false;
	show_arguments(thread, &operation);
	awaiting->name = torch_sited(operation.names->wait);
	awaiting->start = agent_records(API_GLOO) ? agent_ticks() : 0;
	agent_wait_begin(thread, API_GLOO,
			 agent_sited_as(agent_name_cached(operation.names->own), awaiting->name),
			 awaiting->start, 0, 1);
	return true;
}

/* False if it is not one of them. */
static bool settle(const struct awaiting *awaiting, uint64_t number, struct flight *copy)
{
	pthread_mutex_lock(&lock);
	struct flight *flight = is_among(awaiting, number) ? flight_at(number) : NULL;

	if (flight) {
		flight->is_settled = true;
		if (flight->operation.kind != TARGET_COLLECTIVE)
			mark_done(flight);
		*copy = *flight;
	}
	pthread_mutex_unlock(&lock);
	return flight != NULL;
}

void flights_awaited(const struct awaiting *awaiting, bool has_failed, int32_t source)
{
	struct agent_thread *thread = agent_thread();
	const uint64_t end = agent_ticks();
	struct flight flight;

	note_peer_failure(has_failed);
	if (thread) {
		agent_wait_end(thread);
		agent_wait_targets(thread)[1].comm = 0;
	}
	for (uint64_t number = awaiting->first; !has_failed && number <= awaiting->last; number++) {
		if (!settle(awaiting, number, &flight) || !thread)
			continue;
		if (flight.operation.kind == TARGET_RECV && flight.operation.member < 0)
			flight.operation.member = source;
		if (flight.operation.kind != TARGET_COLLECTIVE)
			emit(thread, &flight, number, 0, end);
		if (flight.operation.kind != TARGET_RECV && flight.operation.start &&
		    awaiting->start)
			agent_emit(thread, EVENT_REQUEST, API_GLOO, EVENT_NESTED, awaiting->name,
				   end, 0,
				   (const int64_t[REQUEST_FIELDS]){[REQUEST_ID] = (int64_t)number,
								   [REQUEST_ACTION] =
									   ACTION_COMPLETE});
	}
	if (thread && awaiting->start)
		agent_emit(thread, EVENT_CALL, API_GLOO, 0, awaiting->name, awaiting->start, end,
			   (const int64_t[CALL_FIELDS]){[CALL_ERROR] = has_failed});
}
