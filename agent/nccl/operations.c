#include "agent/nccl/operations.h"

#include <stdlib.h>

#include "agent/core/base/names.h"
#include "agent/core/wait.h"
#include "agent/cuda/follow.h"

#define KERNELS_MAX 65536U
/* How long after a kernel's end CUPTI may keep its record, behind longer kernels. */
#define RECORD_PATIENCE_NS (10 * NS_PER_S)

struct operation {
	struct nccl_request request;
	int32_t peer;
	uint64_t seq;
};

/* One launch. NCCL puts a group's operations on one communicator into as few as it can. */
struct kernel {
	TAILQ_ENTRY(kernel) link;
	struct cuda_launch launch;
	struct cuda_times times; /* those of the launch on the host, until the device's come */
	uint64_t fence;
	int64_t passed_at;
	uint64_t comm_id;
	uint32_t comm_size;
	uint32_t tid;
	uint32_t epoch;
	unsigned flags;
	bool is_recorded; /* and its events are still to come */
	uint32_t count, room;
	struct operation operations[];
};

TAILQ_HEAD(kernel_list, kernel);

/* The kernel that NCCL is describing on this thread. */
static _Thread_local struct {
	bool has_begun;
	struct cuda_launch launch;
	struct kernel *kernel;
} described;

/* nccl_lock protects these. */
static struct kernel_list pending = TAILQ_HEAD_INITIALIZER(pending); /* oldest first */
static uint32_t pending_count;
static struct agent_thread lane;

/* The kernel being described, with room for one more operation, or NULL. */
static struct kernel *make_room(const struct nccl_comm *comm, const struct agent_thread *thread)
{
	struct kernel *old = described.kernel;

	if (old && old->count < old->room)
		return old;
	const uint32_t room = old ? 2 * old->room : 2;
	const bool is_first = !old;
	struct kernel *kernel = realloc(old, sizeof(*old) + room * sizeof(struct operation));

	if (!kernel)
		return NULL;
	if (is_first)
		*kernel = (struct kernel){.launch = described.launch,
					  .times.start = (uint64_t)monotonic_ns(),
					  .comm_id = comm->id,
					  .comm_size = comm->size,
					  .tid = thread->tid,
					  .epoch = thread->epoch,
					  .is_recorded = agent_records(API_NCCL)};
	kernel->room = room;
	return described.kernel = kernel;
}

void nccl_operation_add(struct nccl_comm *comm, const struct nccl_request *request)
{
	if (!described.has_begun)
		described.launch = cuda_take_launch();
	described.has_begun = true;
	if (described.launch.kind == CUDA_LAUNCH_CAPTURED) {
		agent_log(
			"nccl: operations inside CUDA graphs appear only as their kernels, unless "
			"they cross the network");
		return;
	}
	struct agent_thread *thread = agent_thread();
	struct kernel *kernel = thread ? make_room(comm, thread) : NULL;
	struct operation operation = {.request = *request, .peer = -1};

	pthread_mutex_lock(&nccl_lock);
	/* NCCL reports a graph's replays only on the ranks that use the network in it. */
	if (described.launch.kind == CUDA_LAUNCH_MAYBE_REPLAY)
		nccl_comm_lose_count(comm);
	if (request->type == EVENT_COLL)
		operation.seq = nccl_comm_enter(comm, request->name);
	if (kernel && request->member >= 0)
		operation.peer = nccl_world_rank(comm, request->member);
	pthread_mutex_unlock(&nccl_lock);
	if (kernel)
		kernel->operations[kernel->count++] = operation;
	if (kernel && kernel->is_recorded)
		agent_expect_events(thread, 1);
	else if (!kernel && agent_records(API_NCCL))
		agent_count_lost(1);
}

static void emit_operation(struct agent_thread *thread, const struct kernel *kernel,
			   const struct operation *operation)
{
	const struct nccl_request *request = &operation->request;
	const int64_t id = (int64_t)kernel->comm_id, bytes = (int64_t)request->bytes;
	const int64_t collective[COLL_FIELDS] = {[COLL_COMM] = id,
						 [COLL_SEQ] = (int64_t)operation->seq,
						 [COLL_BYTES] = bytes,
						 [COLL_ROOT] = operation->peer,
						 [COLL_SIZE] = kernel->comm_size};
	const int64_t message[MESSAGE_FIELDS] = {
		[MESSAGE_PEER] = operation->peer, [MESSAGE_BYTES] = bytes, [MESSAGE_COMM] = id};

	agent_emit_as(thread, kernel->tid, request->type, API_NCCL, kernel->flags | RECORD_IN_NS,
		      request->name, kernel->times.start, kernel->times.end,
		      request->type == EVENT_COLL ? collective : message);
	agent_expect_events(thread, -1);
}

static void emit(struct kernel *kernel)
{
	struct agent_thread *thread = kernel->is_recorded ? agent_lane(&lane) : NULL;

	for (uint32_t i = 0; thread && thread->epoch == kernel->epoch && i < kernel->count; i++)
		emit_operation(thread, kernel, &kernel->operations[i]);
	kernel->is_recorded = false;
}

static void note_host_times(void)
{
	agent_log("nccl: some operations have the times of their launch, as CUDA tracing gave none "
		  "for their kernels");
}

void nccl_operations_launched(struct nccl_comm *comm)
{
	struct kernel *kernel = described.kernel;

	described.has_begun = false;
	described.kernel = NULL;
	if (!kernel)
		return;
	kernel->times.end = (uint64_t)monotonic_ns();
	pthread_mutex_lock(&nccl_lock);
	/* NCCL allows no CUDA call here while it has the process's other devices to launch on. */
	const bool may_call_cuda = nccl_comm_launches_alone(comm);
	const bool has_room = pending_count < KERNELS_MAX;

	if (kernel->is_recorded && (!kernel->launch.corr || !has_room)) {
		note_host_times();
		emit(kernel);
	}
	pthread_mutex_unlock(&nccl_lock);
	if (may_call_cuda && has_room)
		kernel->fence = cuda_fence_place(&kernel->launch);
	if (!kernel->fence && !kernel->is_recorded) {
		free(kernel);
		return;
	}
	pthread_mutex_lock(&nccl_lock);
	TAILQ_INSERT_TAIL(&pending, kernel, link);
	pending_count++;
	pthread_mutex_unlock(&nccl_lock);
}

/* Whether to wait no longer for a kernel, whose times and flags are then final. */
static bool settle(struct kernel *kernel, int64_t now, bool gives_up)
{
	const bool has_passed = cuda_fence_passed(kernel->fence);

	if (!kernel->is_recorded)
		return has_passed || gives_up;
	const struct cuda_times times = cuda_kernel_times(kernel->launch.corr);

	if (times.end) {
		kernel->times = times;
		return true;
	}
	if (has_passed && !kernel->passed_at)
		kernel->passed_at = now;
	if (!gives_up && !(has_passed && now - kernel->passed_at > RECORD_PATIENCE_NS))
		return false;
	/* A fence that seems passed only now may just have been forgotten. */
	if (gives_up && !(kernel->fence && kernel->passed_at && kernel->passed_at < now)) {
		kernel->flags = EVENT_UNFINISHED;
		kernel->times.end = (uint64_t)now;
	} else {
		note_host_times();
	}
	return true;
}

static void insert_by_end(struct kernel_list *list, struct kernel *kernel)
{
	struct kernel *before = TAILQ_LAST(list, kernel_list);

	while (before && before->times.end > kernel->times.end)
		before = TAILQ_PREV(before, kernel_list, link);
	if (before)
		TAILQ_INSERT_AFTER(list, before, kernel, link);
	else
		TAILQ_INSERT_HEAD(list, kernel, link);
}

void nccl_operations_retire(bool all)
{
	struct kernel_list ended = TAILQ_HEAD_INITIALIZER(ended);
	const int64_t now = monotonic_ns();
	struct kernel *next;

	for (struct kernel *kernel = TAILQ_FIRST(&pending); kernel; kernel = next) {
		next = TAILQ_NEXT(kernel, link);
		if (!settle(kernel, now, all))
			continue;
		TAILQ_REMOVE(&pending, kernel, link);
		pending_count--;
		insert_by_end(&ended, kernel);
	}
	for (struct kernel *kernel = TAILQ_FIRST(&ended); kernel; kernel = next) {
		next = TAILQ_NEXT(kernel, link);
		emit(kernel);
		free(kernel);
	}
}

static struct wait_target target_of(const struct kernel *kernel, const struct operation *operation)
{
	const enum event_type type = operation->request.type;

	return (struct wait_target){
		.kind = type == EVENT_COLL   ? TARGET_COLLECTIVE
			: type == EVENT_SEND ? TARGET_SEND
					     : TARGET_RECV,
		.name = operation->request.name,
		.peer = type == EVENT_COLL ? -1 : operation->peer,
		.comm = kernel->comm_id,
		.seq = operation->seq,
	};
}

/* The wait begins anew only when the oldest changes: the daemon takes that for progress. */
void nccl_operations_show(struct agent_thread *thread)
{
	static uint64_t shown_fence;
	const struct kernel *oldest = TAILQ_FIRST(&pending);

	while (oldest && cuda_fence_passed(oldest->fence))
		oldest = TAILQ_NEXT(oldest, link);
	if (shown_fence == (oldest ? oldest->fence : 0))
		return;
	shown_fence = oldest ? oldest->fence : 0;
	agent_wait_end(thread);
	if (!oldest)
		return;
	const bool fits = oldest->count <= LIMIT_WAIT_TARGETS;
	const uint32_t count = fits ? oldest->count : LIMIT_WAIT_TARGETS;

	for (uint32_t i = 0; i < count; i++)
		agent_wait_targets(thread)[i] = target_of(oldest, &oldest->operations[i]);
	agent_wait_begin(thread, API_NCCL, oldest->operations[0].request.name, 0,
			 fits ? 0 : WAIT_TRUNCATED, count);
}
