/*
 * The hooks that begin gloo's operations. A method's prelude notes its arguments, and the hook on
 * the work that it then makes begins the flight.
 */
#include "agent/core/runtime.h"
#include "agent/core/unseen.h"
#include "agent/torch/gloo/flights.h"
#include "agent/torch/library.h"
#include "agent/torch/local.h"
#include "agent/torch/phase.h"
#include "lib/abi/count_of.h"

/* In the options, of a release whose layouts are known: those that reduce begin with a ReduceOp. */
#define REDUCTION_OFFSET 16
#define REDUCE_OP_BYTES 32

enum method_trait {
	ONE_TENSOR = 1, /* its data are no std::vector */
	EQUAL_PARTS = 2,
	REDUCES = 4,
	HAS_ROOT = 8,
	DELEGATES = 16, /* it may call another of them, whose operation then has this one's name */
};

struct method {
	struct operation_names names;
	uint8_t data, options; /* which arguments after `this`, from 1; or 0 */
	uint8_t traits;
};

/* What a thread is about to begin. */
struct plan {
	struct operation next;
	bool is_delegating;
	uint32_t epoch;
};
DEFINE_LOCAL(plan)

static struct group *followed_group(uintptr_t backend)
{
	if (!torch_thread(API_GLOO) || !torch.has_known_gloo)
		return NULL;

	struct group *group = group_of((const void *)backend);

	if (!group)
		agent_unseen(API_GLOO, "it uses a group that torch.distributed does not list, so "
				       "that group's operations are not seen");
	return group;
}

/* A message is on its way, and may have arrived, before its work is made. So it starts here. */
static struct operation operation_of(const struct operation_names *names, uintptr_t backend,
				     enum target_kind kind)
{
	struct group *group = followed_group(backend);

	return (struct operation){names, group, kind, .member = -1,
				  .start = agent_records(API_GLOO) ? agent_ticks() : 0};
}

static void read_options(const struct method *method, const uint8_t *options)
{
	struct plan *plan = own_plan();
	static const enum reduction reductions[] = {REDUCE_SUM, REDUCE_AVG,  REDUCE_PROD,
						    REDUCE_MIN, REDUCE_MAX,  REDUCE_BAND,
						    REDUCE_BOR, REDUCE_BXOR, REDUCE_USER};
	const bool reduces = method->traits & REDUCES;

	if (reduces && options[REDUCTION_OFFSET] < COUNT_OF(reductions))
		plan->next.reduction = reductions[options[REDUCTION_OFFSET]];
	if (method->traits & HAS_ROOT) {
		const int64_t root = *(const int64_t *)(options + (reduces ? REDUCE_OP_BYTES : 0));

		plan->next.member = world_rank_of(plan->next.group, root) < 0 ? -1 : (int32_t)root;
	}
}

static void *before_collective(const struct method *method, const uintptr_t *arguments)
{
	struct plan *plan = own_plan();
	const struct operation_names *names =
		plan->is_delegating ? plan->next.names : &method->names;
	void *data = (void *)arguments[method->data];

	plan->next = operation_of(names, arguments[0], TARGET_COLLECTIVE);
	plan->next.has_equal_parts = method->traits & EQUAL_PARTS;
	plan->is_delegating =
		plan->next.group && (plan->is_delegating || method->traits & DELEGATES);
	if (plan->next.group && method->data)
		plan->next.bytes =
			method->traits & ONE_TENSOR ? tensor_bytes(data) : tensors_bytes(data);
	if (plan->next.group && method->options && torch.has_known_layouts)
		read_options(method, (const uint8_t *)arguments[method->options]);
	return NULL;
}

#define METHOD(mangled, ...) METHOD_COUNTED(__COUNTER__, mangled, __VA_ARGS__)
#define METHOD_COUNTED(...) METHOD_NUMBERED(__VA_ARGS__)
#define METHOD_NUMBERED(number, mangled, name, ...)                                       \
	static void *before_##number(const uintptr_t *arguments)                          \
	{                                                                                 \
		static const struct method method = {OPERATION_NAMES(name), __VA_ARGS__}; \
		return before_collective(&method, arguments + AFTER_RESULT);              \
	}                                                                                 \
	HOOK_MANGLED(&gloo_preludes, GLOO mangled, before_##number)

#define LISTS "RSt6vectorIS1_IN2at6TensorESaIS3_EESaIS5_EERS5_"
#define TO_LISTS TENSORS "RS1_IS5_SaIS5_EE"
#define TWO_TENSORS "RN2at6TensorES3_"
#define SPLITS TWO_TENSORS "RSt6vectorIlSaIlEES7_RKNS_15AllToAllOptionsE"
#define GATHERING "RKNS_16AllgatherOptionsE"
#define SCATTERING "RKNS_20ReduceScatterOptionsE"

/* clang-format off */
METHOD("9allreduceE" TENSORS "RKNS_16AllreduceOptionsE", "all_reduce", 1, 2, EQUAL_PARTS | REDUCES);
METHOD("16allreduce_sparseE" TENSORS "RKNS_16AllreduceOptionsE", "all_reduce", 1, 2, REDUCES | DELEGATES);
METHOD("19allreduce_coalescedE" TENSORS "RKNS_25AllreduceCoalescedOptionsE", "all_reduce", 1, 2, EQUAL_PARTS | REDUCES);
METHOD("9broadcastE" TENSORS "RKNS_16BroadcastOptionsE", "broadcast", 1, 2, EQUAL_PARTS | HAS_ROOT);
METHOD("6reduceE" TENSORS "RKNS_13ReduceOptionsE", "reduce", 1, 2, EQUAL_PARTS | REDUCES | HAS_ROOT);
METHOD("9allgatherE" LISTS GATHERING, "all_gather", 2, 0, EQUAL_PARTS);
METHOD("19allgather_coalescedE" LISTS GATHERING, "all_gather", 2, 0, EQUAL_PARTS);
METHOD("15_allgather_baseE" TWO_TENSORS GATHERING, "all_gather", 2, 0, EQUAL_PARTS | ONE_TENSOR);
METHOD("17all_gather_singleE" TWO_TENSORS GATHERING, "all_gather", 2, 0, EQUAL_PARTS | ONE_TENSOR);
METHOD("6gatherE" LISTS "RKNS_13GatherOptionsE", "gather", 2, 3, EQUAL_PARTS | HAS_ROOT);
METHOD("7scatterE" TO_LISTS "RKNS_14ScatterOptionsE", "scatter", 1, 3, EQUAL_PARTS | HAS_ROOT);
METHOD("14reduce_scatterE" TO_LISTS SCATTERING, "reduce_scatter", 1, 3, REDUCES | DELEGATES);
METHOD("20_reduce_scatter_baseE" TWO_TENSORS SCATTERING, "reduce_scatter", 2, 3, ONE_TENSOR | REDUCES | DELEGATES);
METHOD("21reduce_scatter_singleE" TWO_TENSORS SCATTERING, "reduce_scatter", 2, 3, ONE_TENSOR | REDUCES | DELEGATES);
METHOD("31reduce_scatter_tensor_coalescedE" TENSORS "S6_" SCATTERING, "reduce_scatter", 2, 3, REDUCES | DELEGATES);
METHOD("31reduce_scatter_single_coalescedE" TENSORS "S6_" SCATTERING, "reduce_scatter", 2, 3, REDUCES | DELEGATES);
METHOD("8alltoallE" TENSORS "S6_RKNS_15AllToAllOptionsE", "all_to_all", 2, 0, 0);
METHOD("13alltoall_baseE" SPLITS, "all_to_all", 2, 0, ONE_TENSOR);
METHOD("17all_to_all_singleE" SPLITS, "all_to_all", 2, 0, ONE_TENSOR);
METHOD("7barrierERKNS_14BarrierOptionsE", "barrier", 0, 0, 0);
/* clang-format on */

/* Gloo matches collectives by these tags, so they are the same on all members, whenever we came. */
static uint32_t next_tag(void *backend)
{
	struct plan *plan = own_plan();
	const uint32_t tag = ((__typeof__(&next_tag))hook_door(API_GLOO)->real)(backend);

	plan->next.seq = (uint64_t)tag + 1;
	return tag;
}

static void begin_next(const void *work)
{
	struct plan *plan = own_plan();
	struct agent_thread *thread = plan->next.group ? agent_thread() : NULL;

	if (thread)
		flight_begin(thread, &plan->next, work);
	plan->next = (struct operation){0};
	plan->is_delegating = false;
}

static void *before_enqueue(const uintptr_t *arguments)
{
	struct plan *plan = own_plan();
	static const struct operation_names unknown = OPERATION_NAMES("collective");

	/* A method that is not known, or that began just before an attach. */
	if (!plan->next.group || plan->next.kind != TARGET_COLLECTIVE) {
		const uint64_t seq = plan->next.seq;

		plan->next = operation_of(&unknown, arguments[0], TARGET_COLLECTIVE);
		plan->next.seq = seq;
	}
	begin_next(*(const void *const *)arguments[1]);
	return NULL;
}

static void note_message(const struct operation_names *names, enum target_kind kind,
			 const uintptr_t *arguments, int32_t member, int32_t tag)
{
	struct plan *plan = own_plan();

	phase_end_plain_forward(torch_thread(API_GLOO));
	plan->next = operation_of(names, arguments[0], kind);
	plan->next.member = member;
	plan->next.tag = tag;
	if (!plan->next.group)
		return;
	plan->next.bytes = tensors_bytes((const struct vector *)arguments[1]);
	agent_set_status(STATUS_IN_BACKGROUND, true); /* the message may come before its flight */
}

static const struct operation_names send_names = OPERATION_NAMES("send"),
				    recv_names = OPERATION_NAMES("recv");

static void *before_send(const uintptr_t *arguments)
{
	arguments += AFTER_RESULT;
	note_message(&send_names, TARGET_SEND, arguments, (int32_t)arguments[2],
		     (int32_t)arguments[3]);
	return NULL;
}

static void *before_recv(const uintptr_t *arguments)
{
	arguments += AFTER_RESULT;
	note_message(&recv_names, TARGET_RECV, arguments, (int32_t)arguments[2],
		     (int32_t)arguments[3]);
	return NULL;
}

static void *before_recv_from_any(const uintptr_t *arguments)
{
	arguments += AFTER_RESULT;
	note_message(&recv_names, TARGET_RECV, arguments, -1, (int32_t)arguments[2]);
	return NULL;
}

static void *before_message_work(const uintptr_t *arguments)
{
	struct plan *plan = own_plan();

	if (plan->next.kind != TARGET_COLLECTIVE)
		begin_next((const void *)arguments[0]);
	return NULL;
}

static void *before_destruction(const uintptr_t *arguments)
{
	group_destroyed((const void *)arguments[0]);
	return NULL;
}

HOOK_MANGLED(&gloo_wrappers, GLOO_NEXT_TAG, next_tag);
HOOK_MANGLED(&gloo_preludes, GLOO_ENQUEUE, before_enqueue);
HOOK_MANGLED(&gloo_preludes, GLOO_SEND, before_send);
HOOK_MANGLED(&gloo_preludes, GLOO_RECV, before_recv);
HOOK_MANGLED(&gloo_preludes, GLOO "13recvAnysourceE" TENSORS "i", before_recv_from_any);
HOOK_MANGLED(&gloo_preludes, GLOO_NEW_SEND, before_message_work);
HOOK_MANGLED(&gloo_preludes, GLOO_NEW_RECV, before_message_work);
HOOK_MANGLED(&gloo_preludes, GLOO_DESTROY, before_destruction);
HOOK_MANGLED(&gloo_preludes, GLOO "D0Ev", before_destruction);
