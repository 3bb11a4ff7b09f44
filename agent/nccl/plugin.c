/* The profiler plugin that NCCL loads from NCCL_PROFILER_PLUGIN, in each of its versions. */
#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "agent/core/base/names.h"
#include "agent/core/runtime.h"
#include "agent/core/unseen.h"
#include "agent/nccl/abi.h"
#include "agent/nccl/calls.h"
#include "agent/nccl/flights.h"
#include "agent/nccl/operations.h"
#include "agent/nccl/runtime.h"
#include "lib/abi/count_of.h"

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

/* Handles for NCCL to give back. Only their addresses matter. */
static char kernel_handle, group_call_handle, call_handles[2]; /* by whether it is captured */

/* It never fails: before v5 that would be a warning on the program's output. */
static int init(void **context, int *mask, const char *name, uint64_t hash, int rank, int size)
{
	*context = NULL;
	if (!agent_enabled() || nccl_is_fork())
		return 0;
	const int saved = errno;
	const struct agent_thread *thread = nccl_start();
	struct beacon_pool *beacons = thread ? beacon_pool_here() : NULL;

	pthread_mutex_lock(&nccl_lock);
	struct nccl_comm *comm = nccl_comm_new();

	if (comm) {
		comm->place = context;
		comm->mask = mask;
		comm->name = name ? strdup(name) : NULL;
		comm->beacons = beacons;
	}
	if (comm && size)
		nccl_comm_identify(comm, hash, rank, size);
	nccl_comms_follow(thread);
	pthread_mutex_unlock(&nccl_lock);
	*context = comm;
	errno = saved;
	return 0;
}

static int init_v1(void **context, int *mask)
{
	return init(context, mask, NULL, 0, 0, 0);
}

static int init_v4(void **context, int *mask, const char *name, uint64_t hash, int nodes, int size,
		   int rank, void *logger)
{
	(void)nodes, (void)logger;
	return init(context, mask, name, hash, rank, size);
}

static int init_v5(void **context, uint64_t hash, int *mask, const char *name, int nodes, int size,
		   int rank, void *logger)
{
	return init_v4(context, mask, name, hash, nodes, size, rank, logger);
}

static int finalize(void *context)
{
	const int saved = errno;

	if (!context || nccl_is_fork())
		return 0;
	pthread_mutex_lock(&nccl_lock);
	nccl_flights_forget(context);
	nccl_comm_free(context);
	pthread_mutex_unlock(&nccl_lock);
	errno = saved;
	return 0;
}

/* NCCL has no word for ncclUint8, and the other types that are missing are one byte too. */
static uint64_t element_bytes(const char *text)
{
	for (size_t i = 0; text && i < COUNT_OF(elements); i++)
		if (strcmp(text, elements[i].text) == 0)
			return elements[i].bytes;
	return 1;
}

/* NCCL leaves the prefix out. A function newer than the table still gets its name. */
static struct nccl_request request_for(const char *text, int member, uint64_t bytes)
{
	char name[64];

	for (size_t i = 0; text && i < COUNT_OF(functions); i++) {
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

static enum target_kind target_kind_of(enum event_type type)
{
	return type == EVENT_COLL   ? TARGET_COLLECTIVE
	       : type == EVENT_SEND ? TARGET_SEND
				    : TARGET_RECV;
}

static void add_operation(struct nccl_comm *comm, const struct nccl_event_v2 *event,
			  enum nccl_graph graph)
{
	const struct nccl_collective *collective = &event->detail.collective;
	const struct nccl_message *message = &event->detail.message;
	const struct nccl_request request =
		event->type == NCCL_COLLECTIVE
			? request_for(collective->function, collective->root,
				      collective->count * element_bytes(collective->element))
			: request_for(message->function, message->peer,
				      message->count * element_bytes(message->element));
	const struct agent_thread *thread = agent_thread();

	pthread_mutex_lock(&nccl_lock);
	if (!comm->id) {
		nccl_comm_identify(comm, event->comm_hash, event->rank, 0);
		nccl_comms_follow(thread);
		nccl_comm_lose_count(comm);
	}
	if (thread && !nccl_in_hook() && request.type != EVENT_COLL)
		nccl_flights_name_peer(comm, target_kind_of(request.type), request.member);
	/* On a thread of NCCL's or CUDA's, the hooks may have seen the call earlier. */
	const bool is_followed =
		graph != GRAPH_UNKNOWN || nccl_in_hook() || (comm->has_flown && !nccl_is_caller());

	pthread_mutex_unlock(&nccl_lock);
	if (!is_followed) {
		agent_set_status(STATUS_DEVICE_COMMS_UNSEEN, true);
		agent_unseen(API_NCCL, "`hang` cannot follow it, as it is linked statically and "
				       "older than 2.28");
	}
	nccl_operation_add(comm, &request, graph);
}

/* Only a kernel gets a handle, without which NCCL before 2.28 would not report its operations. */
static int start(void *context, void **handle, const struct nccl_event_v2 *event,
		 enum nccl_graph graph)
{
	const int saved = errno;

	*handle = context && event->type == NCCL_GROUP ? &kernel_handle : NULL;
	if (context && (event->type == NCCL_COLLECTIVE || event->type == NCCL_MESSAGE))
		add_operation(context, event, graph);
	errno = saved;
	return 0;
}

static int start_v2(void *context, void **handle, const void *description)
{
	return start(context, handle, description, GRAPH_UNKNOWN);
}

static int start_v4(void *context, void **handle, const void *description)
{
	const struct nccl_event_v4 *event = description;

	return start_v2(context, handle,
			&(struct nccl_event_v2){.type = event->type, .detail = event->detail});
}

/* Where NCCL is linked statically, these events do the work of the hooks. */
static void *start_call(struct nccl_comm *comm, const char *function, void *stream,
			bool is_captured)
{
	const int saved = errno;

	if (!nccl_in_hook() && agent_thread()) {
		const struct nccl_request request = request_for(function, -1, 0);

		nccl_flights_add(comm, NULL,
				 &(struct nccl_call){.kind = target_kind_of(request.type),
						     .name = agent_sited(request.name),
						     .member = -1,
						     .stream = stream});
	}
	errno = saved;
	return &call_handles[is_captured];
}

static int start_v5(void *context, void **handle, const void *description)
{
	const struct nccl_event_v5 *event = description;

	*handle = NULL;
	if (!context)
		return 0;
	if (event->type == NCCL_GROUP_CALL)
		*handle = &group_call_handle;
	else if (event->type == NCCL_COLLECTIVE_CALL)
		*handle = start_call(context, event->collective_call.function,
				     event->collective_call.stream,
				     event->collective_call.is_captured);
	else if (event->type == NCCL_MESSAGE_CALL)
		*handle = start_call(context, event->message_call.function,
				     event->message_call.stream, event->message_call.is_captured);
	else if (event->type <= NCCL_MESSAGE)
		start(context, handle,
		      &(struct nccl_event_v2){.type = (uint8_t)event->type,
					      .detail = event->detail},
		      event->parent == &call_handles[true]    ? GRAPH_CAPTURED
		      : event->parent == &call_handles[false] ? GRAPH_NONE
							      : GRAPH_UNKNOWN);
	return 0;
}

static const char *function_text(uint8_t number)
{
	return number < COUNT_OF(functions) ? functions[number].text + strlen("nccl") : NULL;
}

static const char *element_text(uint8_t number)
{
	return number < COUNT_OF(elements) ? elements[number].text : NULL;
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

	if (handle == &kernel_handle)
		nccl_operations_described();
	else if (handle == &group_call_handle && !nccl_in_hook())
		nccl_flights_returned(NCCL_SUCCESS);
	errno = saved;
	return 0;
}

static int record_state(void *handle, int state, const void *arguments)
{
	const int saved = errno;

	(void)arguments;
	if (handle == &group_call_handle && state == NCCL_STATE_GROUP_ENDS && !nccl_in_hook())
		nccl_flights_launch();
	errno = saved;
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
PROFILER(v5, v5, start_v5);
