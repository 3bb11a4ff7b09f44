#include "agent/nccl/operations.h"

#include <stdlib.h>

#include "agent/core/base/names.h"
#include "agent/cuda/follow.h"
#include "agent/nccl/flights.h"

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
	uint32_t corr;
	struct cuda_times times; /* those of the launch on the host, until the device's come */
	enum timing timing;
	uint64_t flight; /* the latest when it was launched */
	int64_t over_at;
	uint64_t comm_id;
	uint32_t comm_size;
	uint32_t tid;
	uint32_t epoch;
	unsigned flags;
	uint32_t count, room;
	struct operation operations[];
};

TAILQ_HEAD(kernel_list, kernel);

/* The kernel that NCCL is describing on this thread. */
static _Thread_local struct {
	bool has_begun;
	uint32_t corr;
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
		*kernel = (struct kernel){.corr = described.corr,
					  .timing = TIMING_HOST,
					  .times.start = (uint64_t)monotonic_ns(),
					  .comm_id = comm->id,
					  .comm_size = comm->size,
					  .tid = thread->tid,
					  .epoch = thread->epoch};
	kernel->room = room;
	return described.kernel = kernel;
}

/*
 * NCCL reports an operation in a graph either as it is captured or, if it uses the network, at each
 * replay, on a thread of CUDA's. Returns false for a capture. The caller holds nccl_lock.
 */
static bool count_operation(struct nccl_comm *comm, struct operation *operation,
			    enum nccl_graph graph)
{
	const enum nccl_launch launch = nccl_flights_launching(comm);
	const bool is_launching = launch != LAUNCH_NONE || described.corr;

	if (launch == LAUNCH_CAPTURES || (graph == GRAPH_CAPTURED && is_launching))
		return false;
	if (graph == GRAPH_UNKNOWN && !is_launching && comm->has_captured)
		comm->reports_are_uncounted = true;
	if (operation->request.type == EVENT_COLL && graph != GRAPH_CAPTURED)
		operation->seq = comm->reports_are_uncounted ? 0 : ++comm->reported;
	return true;
}

void nccl_operation_add(struct nccl_comm *comm, const struct nccl_request *request,
			enum nccl_graph graph)
{
	struct agent_thread *thread = agent_thread();
	struct operation operation = {.request = *request};

	if (!described.has_begun)
		described.corr = cuda_take_launch();
	described.has_begun = true;
	pthread_mutex_lock(&nccl_lock);
	const bool runs = count_operation(comm, &operation, graph);

	operation.peer = thread ? nccl_world_rank(comm, request->member) : -1;

	const uint32_t called = nccl_flights_sited(
		comm, request->name, request->type == EVENT_COLL ? -1 : request->member);

	pthread_mutex_unlock(&nccl_lock);
	if (!runs)
		agent_log(
			"nccl: operations inside CUDA graphs appear only as their kernels, unless "
			"they cross the network");
	if (!runs || !thread || !agent_records(API_NCCL))
		return;
	struct kernel *kernel = make_room(comm, thread);

	if (!kernel) {
		agent_count_lost(1);
		return;
	}
	operation.request.name = called ? called : agent_sited(request->name);
	kernel->operations[kernel->count++] = operation;
	agent_expect_events(thread, 1);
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
						 [COLL_SIZE] = kernel->comm_size,
						 [COLL_COMM_ROOT] = request->member + 1,
						 [COLL_TIMING] = kernel->timing + 1};
	const int64_t message[MESSAGE_FIELDS] = {[MESSAGE_PEER] = operation->peer,
						 [MESSAGE_BYTES] = bytes,
						 [MESSAGE_COMM] = id,
						 [MESSAGE_COMM_PEER] = request->member + 1,
						 [MESSAGE_TIMING] = kernel->timing + 1};

	agent_emit_as(thread, kernel->tid, long_form(request->type), API_NCCL,
		      kernel->flags | RECORD_IN_NS, request->name, kernel->times.start,
		      kernel->times.end, request->type == EVENT_COLL ? collective : message);
	agent_expect_events(thread, -1);
}

static void emit_and_free(struct kernel *kernel)
{
	struct agent_thread *thread = agent_lane(&lane);

	if (kernel->timing == TIMING_HOST && !kernel->flags)
		agent_log(
			"nccl: some operations have the times of their launch and `timing: host`, as "
			"CUDA tracing gave none for their kernels");
	for (uint32_t i = 0; thread && thread->epoch == kernel->epoch && i < kernel->count; i++)
		emit_operation(thread, kernel, &kernel->operations[i]);
	free(kernel);
}

void nccl_operations_described(void)
{
	struct kernel *kernel = described.kernel;

	described.has_begun = false;
	described.kernel = NULL;
	if (!kernel)
		return;
	kernel->times.end = (uint64_t)monotonic_ns();
	pthread_mutex_lock(&nccl_lock);
	kernel->flight = nccl_flights_latest();
	if (kernel->corr && pending_count < KERNELS_MAX) {
		TAILQ_INSERT_TAIL(&pending, kernel, link);
		pending_count++;
	} else {
		emit_and_free(kernel);
	}
	pthread_mutex_unlock(&nccl_lock);
}

/* Whether to wait no longer for a kernel, whose times and flags are then final. */
static bool settle(struct kernel *kernel, int64_t now, bool gives_up)
{
	const struct cuda_times times = cuda_kernel_times(kernel->corr);

	if (times.end) {
		kernel->times = times;
		kernel->timing = TIMING_DEVICE;
		return true;
	}
	if (!kernel->over_at && nccl_flights_are_over(kernel->flight))
		kernel->over_at = now;
	if (gives_up && !kernel->over_at) {
		kernel->flags = EVENT_UNFINISHED;
		kernel->times.end = (uint64_t)now;
	}
	return gives_up || (kernel->over_at && now - kernel->over_at > RECORD_PATIENCE_NS);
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
		emit_and_free(kernel);
	}
}
