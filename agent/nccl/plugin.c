/* The profiler plugin that NCCL loads from NCCL_PROFILER_PLUGIN, in each of its versions. */
#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "agent/core/base/names.h"
#include "agent/core/runtime.h"
#include "agent/cuda/follow.h"
#include "agent/nccl/abi.h"
#include "agent/nccl/operations.h"

#define COUNT(array) (sizeof(array) / sizeof((array)[0]))

/* Both tables are in the order of v1's numbers. */
static struct function {
	const char *text;
	enum event_type type;
	bool has_member;
	_Atomic uint32_t name;
} functions[] = {
	{"ncclBroadcast", EVENT_COLL, true, 0},	 {"ncclReduce", EVENT_COLL, true, 0},
	{"ncclAllGather", EVENT_COLL, false, 0}, {"ncclReduceScatter", EVENT_COLL, false, 0},
	{"ncclAllReduce", EVENT_COLL, false, 0}, {"ncclSendRecv", EVENT_SEND, true, 0},
	{"ncclSend", EVENT_SEND, true, 0},	 {"ncclRecv", EVENT_RECV, true, 0},
};

static const struct {
	const char *text;
	uint8_t bytes;
} elements[] = {
	{"ncclInt8", 1},    {"ncclUint8", 1},	 {"ncclInt32", 4},   {"ncclUint32", 4},
	{"ncclInt64", 8},   {"ncclUint64", 8},	 {"ncclFloat16", 2}, {"ncclFloat32", 4},
	{"ncclFloat64", 8}, {"ncclBfloat16", 2},
};

static bool is_fork;

static int lock(void)
{
	const int saved = errno;

	pthread_mutex_lock(&nccl_lock);
	return saved;
}

static int unlock(int saved_errno)
{
	pthread_mutex_unlock(&nccl_lock);
	errno = saved_errno;
	return 0;
}

static void apply(uint32_t sources)
{
	const bool joined = atomic_load(&agent_control->membership) == MEMBERSHIP_JOINED;
	struct agent_thread *thread = joined ? agent_thread() : NULL;
	const int saved = lock();

	(void)sources;
	nccl_operations_retire(!joined);
	nccl_comms_follow(thread);
	unlock(saved);
}

/* CUDA's runtime was added before ours, so it has just collected. */
static void poll_operations(void)
{
	struct agent_thread *thread = agent_thread();
	const int saved = lock();

	nccl_operations_retire(false);
	if (thread)
		nccl_operations_show(thread);
	unlock(saved);
}

static void finish(void)
{
	cuda_collect();
	const int saved = lock();

	nccl_operations_retire(false);
	nccl_operations_retire(true);
	unlock(saved);
}

/* A fork cannot use its parent's communicators, but its exit handlers may destroy them. */
static void forked(void)
{
	pthread_mutex_init(&nccl_lock, NULL);
	is_fork = true;
}

/* It never fails: before v5 that would be a warning on the program's output. */
static int init(void **context, int *mask, uint64_t hash, int rank, int size)
{
	static const struct agent_runtime runtime = {
		.apply = apply, .poll = poll_operations, .finish = finish, .forked = forked};

	*context = NULL;
	if (!agent_enabled() || is_fork)
		return 0;
	const struct agent_thread *thread = agent_thread();
	const int saved = lock();
	struct nccl_comm *comm = nccl_comm_new(mask);

	if (comm && size)
		nccl_comm_identify(comm, hash, rank, size);
	nccl_comms_follow(thread);
	*context = comm;
	unlock(saved);
	agent_saw_api(API_NCCL);
	agent_add_runtime(&runtime);
	cuda_follow_nccl();
	return 0;
}

static int init_v1(void **context, int *mask)
{
	agent_log("nccl: before 2.27 NCCL does not tell a communicator's size, so peers and roots "
		  "are unknown");
	return init(context, mask, 0, 0, 0);
}

static int init_v4(void **context, int *mask, const char *name, uint64_t hash, int nodes, int size,
		   int rank, void *logger)
{
	(void)name, (void)nodes, (void)logger;
	return init(context, mask, hash, rank, size);
}

static int init_v5(void **context, uint64_t hash, int *mask, const char *name, int nodes, int size,
		   int rank, void *logger)
{
	return init_v4(context, mask, name, hash, nodes, size, rank, logger);
}

static int finalize(void *context)
{
	if (!context || is_fork)
		return 0;
	const int saved = lock();

	nccl_comm_free(context);
	return unlock(saved);
}

/* NCCL has no word for ncclUint8, and the other types that are missing are one byte too. */
static uint64_t element_bytes(const char *text)
{
	for (size_t i = 0; text && i < COUNT(elements); i++)
		if (strcmp(text, elements[i].text) == 0)
			return elements[i].bytes;
	return 1;
}

/* NCCL leaves the prefix out. A function newer than the table still gets its name. */
static struct nccl_request request_for(const char *text, int member, uint64_t bytes)
{
	char name[64];

	for (size_t i = 0; text && i < COUNT(functions); i++) {
		struct function *function = &functions[i];

		if (strcmp(text, function->text + strlen("nccl")) == 0)
			return (struct nccl_request){
				.type = function->type,
				.name = agent_name_once(&function->name, function->text),
				.member = function->has_member ? member : -1,
				.bytes = bytes};
	}
	snprintf(name, sizeof(name), "nccl%s", text ? text : "");
	return (struct nccl_request){
		.type = EVENT_COLL, .name = agent_name(name), .member = -1, .bytes = bytes};
}

static void add_operation(struct nccl_comm *comm, const struct nccl_event_v2 *event)
{
	const struct nccl_collective *collective = &event->detail.collective;
	const struct nccl_message *message = &event->detail.message;
	const struct nccl_request request =
		event->type == NCCL_COLLECTIVE
			? request_for(collective->function, collective->root,
				      collective->count * element_bytes(collective->element))
			: request_for(message->function, message->peer,
				      message->count * element_bytes(message->element));
	const int saved = errno;

	if (!comm->id) {
		const struct agent_thread *thread = agent_thread();

		lock();
		nccl_comm_identify(comm, event->comm_hash, event->rank, 0);
		nccl_comms_follow(thread);
		unlock(saved);
	}
	nccl_operation_add(comm, &request);
	errno = saved;
}

/* Only a group gets a handle, without which NCCL before 2.28 would not report its operations. */
static int start_v2(void *context, void **handle, const void *description)
{
	const struct nccl_event_v2 *event = description;

	*handle = event->type == NCCL_GROUP ? context : NULL;
	if (context && (event->type == NCCL_COLLECTIVE || event->type == NCCL_MESSAGE))
		add_operation(context, event);
	return 0;
}

static int start_v4(void *context, void **handle, const void *description)
{
	const struct nccl_event_v4 *event = description;

	return start_v2(context, handle,
			&(struct nccl_event_v2){.type = event->type, .detail = event->detail});
}

static const char *function_text(uint8_t number)
{
	return number < COUNT(functions) ? functions[number].text + strlen("nccl") : NULL;
}

static const char *element_text(uint8_t number)
{
	return number < COUNT(elements) ? elements[number].text : NULL;
}

static int start_v1(void *context, void **handle, const void *description)
{
	const struct nccl_event_v1 *old = description;
	struct nccl_event_v2 event = {.type = old->type, .rank = old->rank};

	if (old->type == NCCL_COLLECTIVE) {
		event.comm_hash = old->collective.comm_hash;
		event.detail.collective = (struct nccl_collective){
			.function = function_text(old->collective.function),
			.count = old->collective.count,
			.root = old->collective.root,
			.element = element_text(old->collective.element)};
	} else if (old->type == NCCL_MESSAGE) {
		event.comm_hash = old->message.comm_hash;
		event.detail.message =
			(struct nccl_message){.function = function_text(old->message.function),
					      .element = element_text(old->message.element),
					      .count = old->message.count,
					      .peer = old->message.peer};
	}
	return start_v2(context, handle, &event);
}

static int stop_event(void *handle)
{
	const int saved = errno;

	if (handle)
		nccl_operations_launched(handle);
	errno = saved;
	return 0;
}

static int record_state(void *handle, int state, const void *arguments)
{
	(void)handle, (void)state, (void)arguments;
	return 0;
}

#define PROFILER(version, init_version, start)                                                 \
	AGENT_EXPORT const struct nccl_profiler                                                \
		ncclProfiler_##version = {"gputrace",	{.init_version = init_##init_version}, \
					  start,	stop_event,                            \
					  record_state, finalize}

PROFILER(v1, v1, start_v1);
PROFILER(v2, v1, start_v2);
PROFILER(v3, v1, start_v2);
PROFILER(v4, v4, start_v4);
PROFILER(v5, v5, start_v4);
