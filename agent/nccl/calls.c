#include "agent/nccl/calls.h"

#include <errno.h>
#include <string.h>

#include "agent/core/base/names.h"
#include "agent/core/runtime.h"
#include "agent/core/unseen.h"
#include "agent/hook/hook.h"
#include "agent/nccl/abi.h"
#include "agent/nccl/flights.h"
#include "agent/nccl/runtime.h"
#include "lib/abi/hash.h"

static const struct hook_table nccl_hooks = {.api = API_NCCL, .serves_every_copy = true};

static _Thread_local uint16_t hook_depth; /* NCCL calls some of its own functions */
static _Thread_local uint16_t group_depth;
static _Thread_local bool is_caller;

bool nccl_in_hook(void)
{
	return hook_depth;
}

bool nccl_is_caller(void)
{
	return is_caller;
}

/* A call in progress. */
struct frame {
	const struct hook_door *door;
	int saved_errno;
	bool is_followed;
};

static struct frame enter(void)
{
	const struct hook_door *door = hook_door(API_NCCL);

	is_caller = true;
	return (struct frame){door, errno, !hook_depth++ && !nccl_is_fork() && agent_thread()};
}

static void add(const struct frame *frame, struct nccl_comm *comm, const void *handle,
		struct nccl_call call)
{
	if (!comm)
		return;
	call.name = agent_sited(agent_name_cached(frame->door->hook->name));
	nccl_flights_add(comm, handle, &call);
}

static struct nccl_comm *comm_of(const struct frame *frame, const void *handle)
{
	if (!frame->is_followed)
		return NULL;
	pthread_mutex_lock(&nccl_lock);
	struct nccl_comm *comm = nccl_comm_of(handle);

	pthread_mutex_unlock(&nccl_lock);
	return comm && comm->id ? comm : NULL;
}

/* Returns the real function. Inside a group, nothing is launched before the group's end. */
static void *launch(const struct frame *frame)
{
	if (frame->is_followed && !group_depth)
		nccl_flights_launch();
	errno = frame->saved_errno;
	return frame->door->real;
}

static int leave(int result)
{
	const int saved = errno;

	if (!--hook_depth && !group_depth && !nccl_is_fork())
		nccl_flights_returned(result);
	errno = saved;
	return result;
}

static void *launch_operation(const struct frame *frame, enum target_kind kind, int member,
			      void *handle, void *stream)
{
	add(frame, comm_of(frame, handle), handle,
	    (struct nccl_call){.kind = kind, .member = member, .stream = stream});
	return launch(frame);
}

/* Collectives differ in how many words come before the communicator and the stream. */
static int collective_4(uintptr_t a, uintptr_t b, uintptr_t c, uintptr_t d, void *comm,
			void *stream)
{
	const struct frame frame = enter();
	__typeof__(&collective_4) real =
		launch_operation(&frame, TARGET_COLLECTIVE, -1, comm, stream);

	return leave(real(a, b, c, d, comm, stream));
}
HOOK_FUNCTION(&nccl_hooks, ncclAllGather, collective_4);
HOOK_FUNCTION(&nccl_hooks, ncclAlltoAll, collective_4);
HOOK_FUNCTION(&nccl_hooks, ncclAllToAll, collective_4); /* RCCL's */
HOOK_FUNCTION(&nccl_hooks, ncclBcast, collective_4);

static int collective_5(uintptr_t a, uintptr_t b, uintptr_t c, uintptr_t d, uintptr_t e, void *comm,
			void *stream)
{
	const struct frame frame = enter();
	__typeof__(&collective_5) real =
		launch_operation(&frame, TARGET_COLLECTIVE, -1, comm, stream);

	return leave(real(a, b, c, d, e, comm, stream));
}
HOOK_FUNCTION(&nccl_hooks, ncclAllReduce, collective_5);
HOOK_FUNCTION(&nccl_hooks, ncclBroadcast, collective_5);
HOOK_FUNCTION(&nccl_hooks, ncclGather, collective_5);
HOOK_FUNCTION(&nccl_hooks, ncclReduceScatter, collective_5);
HOOK_FUNCTION(&nccl_hooks, ncclScatter, collective_5);

static int collective_6(uintptr_t a, uintptr_t b, uintptr_t c, uintptr_t d, uintptr_t e,
			uintptr_t f, void *comm, void *stream)
{
	const struct frame frame = enter();
	__typeof__(&collective_6) real =
		launch_operation(&frame, TARGET_COLLECTIVE, -1, comm, stream);

	return leave(real(a, b, c, d, e, f, comm, stream));
}
HOOK_FUNCTION(&nccl_hooks, ncclReduce, collective_6);

static int message(void *data, size_t count, int element, int peer, void *comm, void *stream)
{
	const struct frame frame = enter();
	const bool sends = strcmp(frame.door->hook->name, "ncclSend") == 0;
	__typeof__(&message) real =
		launch_operation(&frame, sends ? TARGET_SEND : TARGET_RECV, peer, comm, stream);

	return leave(real(data, count, element, peer, comm, stream));
}
HOOK_FUNCTION(&nccl_hooks, ncclSend, message);
HOOK_FUNCTION(&nccl_hooks, ncclRecv, message);

static int group_start(void)
{
	int (*real)(void) = hook_door(API_NCCL)->real;

	if (!hook_depth)
		group_depth++;
	return real();
}
HOOK_FUNCTION(&nccl_hooks, ncclGroupStart, group_start);

/* An attach may have come in the middle of the group. */
static void leave_group(void)
{
	if (!hook_depth && group_depth)
		group_depth--;
}

static int group_end(void)
{
	leave_group();
	const struct frame frame = enter();
	int (*real)(void) = launch(&frame);

	return leave(real());
}
HOOK_FUNCTION(&nccl_hooks, ncclGroupEnd, group_end);

static int group_simulate_end(void *estimate)
{
	leave_group();
	int (*real)(void *) = enter().door->real;

	return leave(real(estimate));
}
HOOK_FUNCTION(&nccl_hooks, ncclGroupSimulateEnd, group_simulate_end);

static int get_async_error(void *comm, int *state)
{
	__typeof__(&get_async_error) real = hook_door(API_NCCL)->real;
	const int result = real(comm, state), saved = errno;

	if (result == NCCL_SUCCESS && *state != NCCL_IN_PROGRESS && !hook_depth && !nccl_is_fork())
		nccl_flights_polled(comm);
	errno = saved;
	return result;
}
HOOK_FUNCTION(&nccl_hooks, ncclCommGetAsyncError, get_async_error);

static int abort_comm(void *comm)
{
	__typeof__(&abort_comm) real = hook_door(API_NCCL)->real;

	if (!nccl_is_fork())
		nccl_flights_polled(comm);
	return real(comm);
}
HOOK_FUNCTION(&nccl_hooks, ncclCommAbort, abort_comm);

/* Before 2.27 the plugin is told nothing of a new communicator, so it gets an id of our making. */
static int leave_with_comm(const struct frame *frame, int result, void *const *made, uint64_t hash)
{
	const int saved = errno;
	int rank = 0, size = 0;

	if (!frame->is_followed || result != NCCL_SUCCESS || group_depth || !*made)
		return leave(result);
	int (*ask_rank)(void *, int *) =
		hook_library_find(frame->door->library, "ncclCommUserRank");
	int (*ask_size)(void *, int *) = hook_library_find(frame->door->library, "ncclCommCount");
	const bool is_known =
		ask_rank && ask_size && !ask_rank(*made, &rank) && !ask_size(*made, &size);
	const struct agent_thread *thread = agent_thread();
	const uint32_t maker = agent_sited(agent_name_cached(frame->door->hook->name));

	pthread_mutex_lock(&nccl_lock);
	struct nccl_comm *comm = nccl_comm_of(*made);

	if (comm && !comm->id && is_known && hash) {
		nccl_comm_identify(comm, hash, rank, size);
		nccl_comms_follow(thread);
	}
	if (comm)
		nccl_comm_set_maker(comm, maker);
	pthread_mutex_unlock(&nccl_lock);
	if (!comm) {
		agent_set_status(STATUS_DEVICE_COMMS_UNSEEN, true);
		agent_unseen(API_NCCL,
			     "its operations, as it has not loaded the agent as its "
			     "profiler: that takes NCCL 2.23 or later, and `gputrace launch`");
	}
	errno = saved;
	return leave(result);
}

static int split(void *parent, int color, int key, void **made, void *config)
{
	const struct frame frame = enter();
	struct nccl_comm *comm = comm_of(&frame, parent);

	add(&frame, comm, parent,
	    (struct nccl_call){.kind = TARGET_COLLECTIVE, .member = -1, .is_on_host = true});
	__typeof__(&split) real = launch(&frame);
	const uint64_t hash = comm ? hash_bytes(&color, sizeof(color), comm->id + comm->called) : 0;

	return leave_with_comm(&frame, real(parent, color, key, made, config), made, hash);
}
HOOK_FUNCTION(&nccl_hooks, ncclCommSplit, split);

/*
 * The plugin hears of a communicator only once all its ranks have met. So the meeting is shown as
 * the one collective of a communicator of its own, which is known by the id that they share.
 */
static uint64_t add_meeting(const struct frame *frame, const struct nccl_unique_id *id, int size,
			    int rank)
{
	const struct agent_thread *thread = frame->is_followed && id ? nccl_start() : NULL;

	if (!thread || size < 1 || size > LIMIT_RANK || rank < 0 || rank >= size)
		return 0;
	const uint64_t hash = hash_bytes(id, sizeof(*id), 0);

	agent_offer_rank(hash, rank, size);
	pthread_mutex_lock(&nccl_lock);
	struct nccl_comm *meeting = nccl_comm_new();

	if (meeting)
		nccl_comm_identify(meeting, ~hash, rank, size);
	nccl_comms_follow(thread);
	pthread_mutex_unlock(&nccl_lock);
	add(frame, meeting, NULL,
	    (struct nccl_call){.kind = TARGET_COLLECTIVE, .member = -1, .is_on_host = true});
	return hash;
}

static int leave_meeting(const struct frame *frame, int result, void *const *made, uint64_t hash)
{
	if (hash && (result == NCCL_SUCCESS || result == NCCL_IN_PROGRESS)) {
		pthread_mutex_lock(&nccl_lock);
		nccl_flights_name_handle(*made);
		pthread_mutex_unlock(&nccl_lock);
	}
	return leave_with_comm(frame, result, made, hash);
}

/* ncclCommInitRank has no `config`, and ignores the word that is passed on in its place. */
static int init_rank(void **made, int size, struct nccl_unique_id id, int rank, void *config)
{
	const struct frame frame = enter();
	const uint64_t hash = add_meeting(&frame, &id, size, rank);
	__typeof__(&init_rank) real = launch(&frame);

	return leave_meeting(&frame, real(made, size, id, rank, config), made, hash);
}
HOOK_FUNCTION(&nccl_hooks, ncclCommInitRank, init_rank);
HOOK_FUNCTION(&nccl_hooks, ncclCommInitRankConfig, init_rank);

static int init_rank_scalable(void **made, int size, int rank, int id_count,
			      const struct nccl_unique_id *ids, void *config)
{
	const struct frame frame = enter();
	const uint64_t hash = add_meeting(&frame, id_count > 0 ? ids : NULL, size, rank);
	__typeof__(&init_rank_scalable) real = launch(&frame);

	return leave_meeting(&frame, real(made, size, rank, id_count, ids, config), made, hash);
}
HOOK_FUNCTION(&nccl_hooks, ncclCommInitRankScalable, init_rank_scalable);
