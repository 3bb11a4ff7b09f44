/*
 * The event schema. It drives the ring, the store's codec, JSON and the exporters.
 * Older agents and format 1 blocks go by the enums' values: append to them, never reorder.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "lib/abi/apis.h"
#include "lib/abi/count_of.h"

/* What `trace` chooses from: a bit for each API, and one for the GPU runtimes' host calls. */
#define SOURCE_OF(api) (UINT32_C(1) << (api))
#define SOURCE_CALLS SOURCE_OF(31)
#define SOURCES_ALL ((SOURCE_OF(API_COUNT) - SOURCE_OF(API_MPI)) | SOURCE_CALLS)
#define SOURCES_DEFAULT (SOURCES_ALL & ~SOURCE_OF(API_HSA))
_Static_assert(SOURCE_OF(API_COUNT - 1) < SOURCE_CALLS, "each API needs a bit of its own");

enum event_type {
	EVENT_KERNEL,
	EVENT_COPY,
	EVENT_CALL,
	EVENT_SEND,
	EVENT_RECV,
	EVENT_COLL,
	EVENT_RANGE,
	EVENT_MARK,
	EVENT_COUNTER,
	EVENT_PROCESS,
	EVENT_CONTROL,
	EVENT_FAULT,
	EVENT_LOST,
	EVENT_HANDLE,
	EVENT_COMM,
	EVENT_REQUEST,
	EVENT_SAMPLE,
	EVENT_DEVICE,
	EVENT_RUNQUEUE,
	EVENT_TYPE_COUNT
};

enum event_flag {
	/* A message or collective inside a call that has an event of its own: not a call itself. */
	EVENT_NESTED = 1,
	/* The process ended inside this span. */
	EVENT_UNFINISHED = 2,
};
#define EVENT_FLAG_COUNT 2
#define EVENT_FLAG_MASK ((1U << EVENT_FLAG_COUNT) - 1)

enum kernel_field {
	KERNEL_DEVICE,
	KERNEL_QUEUE,
	KERNEL_GRID_X, /* in groups */
	KERNEL_GRID_Y,
	KERNEL_GRID_Z,
	KERNEL_BLOCK_X, /* items in a group; 0 where the runtime chose and did not say */
	KERNEL_BLOCK_Y,
	KERNEL_BLOCK_Z,
	KERNEL_CORR, /* unique within the process and the API; 0 is none */
	KERNEL_TIMING,
	KERNEL_GRAPH,	      /* the graph or command buffer it ran in, or 0 */
	KERNEL_FUNCTION_TYPE, /* CNRT's, or 0 */
	KERNEL_FIELDS
};
enum copy_field {
	COPY_KIND,
	COPY_BYTES,
	COPY_DEVICE,
	COPY_QUEUE,
	COPY_CORR,
	COPY_TIMING,
	COPY_FIELDS
};
enum call_field {
	CALL_CORR,
	CALL_ERROR,
	CALL_BYTES,
	CALL_REPEAT,
	CALL_BUSY, /* of a folded run: the time inside the calls, without the gaps */
	CALL_REQUEST,
	CALL_FIELDS
};
enum message_field {
	MESSAGE_PEER, /* world rank; -1 for a process outside the world */
	MESSAGE_TAG,
	MESSAGE_BYTES,
	MESSAGE_COMM,	   /* below 2^48, and equal on all members; 0 is MPI_COMM_WORLD */
	MESSAGE_COMM_PEER, /* 1 + the peer's rank in the communicator; 0 in the world, or unknown */
	MESSAGE_REQUEST,
	MESSAGE_TIMING, /* 1 + enum timing, where the runtime has more than one way */
	MESSAGE_FIELDS
};
enum coll_field {
	COLL_COMM,
	COLL_SEQ, /* from 1 on each communicator, counted whether or not the session records */
	COLL_BYTES,
	COLL_ROOT, /* world rank, or -1 */
	COLL_SIZE, /* members of the communicator */
	COLL_OP,
	COLL_COMM_ROOT, /* as MESSAGE_COMM_PEER */
	COLL_REQUEST,
	COLL_TIMING, /* as MESSAGE_TIMING */
	COLL_FIELDS
};
/* A program's own has only the value. The others come from `count`. */
enum counter_field {
	COUNTER_VALUE,
	COUNTER_DEVICE,	    /* 1 + its number in `devices`, or 0 for the process's counter */
	COUNTER_PERIOD,	    /* it covers so many ns before `ts` */
	COUNTER_KERNELS_ON, /* 1 + the KERNEL_DEVICE of the kernels whose work it counts, or 0 */
	COUNTER_FIELDS
};
enum process_field {
	PROCESS_ACTION,
	PROCESS_HOST,
	PROCESS_COMMAND,
	PROCESS_CALL,	/* the call it died in, or no name */
	PROCESS_STATUS, /* 1 + its exit status, or 0 */
	PROCESS_SIGNAL, /* that ended it, or 0 */
	PROCESS_ROLE,
	PROCESS_ATTEMPT, /* 1 + how often its launcher had restarted the job, or 0 if not known */
	PROCESS_FIELDS
};
enum fault_field {
	FAULT_RULE,  /* its number in `faults` */
	FAULT_PEER,  /* or -1 */
	FAULT_DELAY, /* ns, or 0 */
	FAULT_FIELDS
};
enum lost_field {
	LOST_COUNT,
	LOST_FIELDS
};
/* A `handle` event says what a runtime's opaque handle stands for; its name is the meaning. */
enum handle_field {
	HANDLE_VALUE,
	HANDLE_FIELDS
};
/* A `comm` event describes a communicator as one member sees it; its name is the program's. */
enum comm_field {
	COMM_ID,
	COMM_SIZE,
	COMM_RANK,	  /* 1 + this process's rank in it, or 0 if that is not known */
	COMM_MEMBERS,	  /* world ranks in its order, as in "0-3,8,16-64:16"; or no name */
	COMM_REMOTE_SIZE, /* of an intercommunicator: how many of them, the last, are remote */
	COMM_FIELDS
};
/* A `request` event is a step of a request that no `call`, `send`, `recv` or `coll` shows. */
enum request_field {
	REQUEST_ID, /* unique within the process and the API; 0 is none */
	REQUEST_ACTION,
	REQUEST_FIELDS
};
/*
 * A `sample` event is a run of a thread's samples that found the same stack, and spans the time
 * that they stand for. Its name is the innermost function, and its site the program's innermost
 * frame.
 */
enum sample_field {
	SAMPLE_STACK, /* the functions, outermost first, joined by ; */
	SAMPLE_COUNT,
	SAMPLE_STATE,
	SAMPLE_HELPER, /* the pid of the thread's process, if that is only a descendant of this one
			*/
	SAMPLE_FIELDS
};
/*
 * A `device` event is the daemon's reading of one GPU, and its name is the model. Each figure holds
 * 1 more than it shows, so that 0 is one that could not be read.
 */
enum device_field {
	DEVICE_HOST,
	DEVICE_NUMBER, /* on its host */
	DEVICE_BUS,
	DEVICE_UUID,
	DEVICE_RANKS, /* that use it, as in "0-1,4" */
	DEVICE_BUSY_PCT,
	DEVICE_MEMORY_BYTES,
	DEVICE_CLOCK_MHZ,
	DEVICE_POWER_MW,
	DEVICE_TEMP_C,
	DEVICE_THROTTLE, /* the reasons, with commas between; NOT_THROTTLED; or no name */
	DEVICE_ERRORS,
	DEVICE_FIELDS
};
#define NOT_THROTTLED "none"
/* A `runqueue` event is what the scheduler gave one thread during the period before `ts`, in ns. */
enum runqueue_field {
	RUNQUEUE_THREAD,
	RUNQUEUE_PERIOD,
	RUNQUEUE_RUNNING,
	RUNQUEUE_QUEUED, /* ready to run, but without a processor */
	RUNQUEUE_CPUS,	 /* those that it is bound to, if they are one core's; or no name */
	RUNQUEUE_FIELDS
};
#define EVENT_MAX_FIELDS KERNEL_FIELDS

enum timing {
	TIMING_DEVICE,
	TIMING_HOST
};
enum copy_kind {
	COPY_H2D,
	COPY_D2H,
	COPY_D2D,
	COPY_FILL,
	COPY_H2H,
	COPY_KIND_COUNT
};
enum process_action {
	PROCESS_JOIN,
	PROCESS_LEAVE,
	PROCESS_DIED
};
enum process_role {
	PROCESS_ROLE_UNKNOWN,
	PROCESS_IS_RANK,
	PROCESS_IS_HELPER, /* a rank's child, such as a data loader */
	PROCESS_ROLE_COUNT
};
enum request_action {
	ACTION_START,
	ACTION_COMPLETE,
	ACTION_CANCEL,
	ACTION_FREE, /* the program gave it up while it was under way */
	ACTION_FAIL,
	ACTION_LEAK, /* it was still under way after MPI_Finalize */
	REQUEST_ACTION_COUNT
};
enum sample_state {
	SAMPLE_RUNNING, /* or ready to run */
	SAMPLE_BLOCKED,
	SAMPLE_MISSED, /* its stack is only the reason, in brackets */
	SAMPLE_STATE_COUNT
};
enum reduction {
	REDUCE_NONE,
	REDUCE_SUM,
	REDUCE_PROD,
	REDUCE_MAX,
	REDUCE_MIN,
	REDUCE_AVG,
	REDUCE_LAND,
	REDUCE_LOR,
	REDUCE_LXOR,
	REDUCE_BAND,
	REDUCE_BOR,
	REDUCE_BXOR,
	REDUCE_MAXLOC,
	REDUCE_MINLOC,
	REDUCE_USER,
	REDUCTION_COUNT
};

/* These two are inline so that a hook's constant type folds into a few plain stores. */
static inline unsigned event_field_count(enum event_type type)
{
	static const uint8_t counts[EVENT_TYPE_COUNT] = {
		[EVENT_KERNEL] = KERNEL_FIELDS,	  [EVENT_COPY] = COPY_FIELDS,
		[EVENT_CALL] = CALL_FIELDS,	  [EVENT_SEND] = MESSAGE_FIELDS,
		[EVENT_RECV] = MESSAGE_FIELDS,	  [EVENT_COLL] = COLL_FIELDS,
		[EVENT_COUNTER] = COUNTER_FIELDS, [EVENT_PROCESS] = PROCESS_FIELDS,
		[EVENT_FAULT] = FAULT_FIELDS,	  [EVENT_LOST] = LOST_FIELDS,
		[EVENT_HANDLE] = HANDLE_FIELDS,	  [EVENT_COMM] = COMM_FIELDS,
		[EVENT_REQUEST] = REQUEST_FIELDS, [EVENT_SAMPLE] = SAMPLE_FIELDS,
		[EVENT_DEVICE] = DEVICE_FIELDS,	  [EVENT_RUNQUEUE] = RUNQUEUE_FIELDS,
	};
	return counts[type];
}

static inline bool event_is_span(enum event_type type)
{
	const unsigned spans = 1U << EVENT_KERNEL | 1U << EVENT_COPY | 1U << EVENT_CALL |
			       1U << EVENT_SEND | 1U << EVENT_RECV | 1U << EVENT_COLL |
			       1U << EVENT_RANGE | 1U << EVENT_SAMPLE;
	return spans >> type & 1;
}

/* Whether any of its fields is a FIELD_TEXT. */
static inline bool event_has_text(enum event_type type)
{
	return type == EVENT_PROCESS || type == EVENT_COMM || type == EVENT_SAMPLE ||
	       type == EVENT_DEVICE || type == EVENT_RUNQUEUE;
}

#define ALWAYS_INLINE static inline __attribute__((always_inline))

/* Runs ACTION(type) with the type as a constant, so that a hot loop has code made for each. */
/* clang-format off */
#define SWITCH_ON_EVENT_TYPE(type, ACTION) \
	switch (type) { \
	case EVENT_KERNEL: ACTION(EVENT_KERNEL); break; \
	case EVENT_COPY: ACTION(EVENT_COPY); break; \
	case EVENT_CALL: ACTION(EVENT_CALL); break; \
	case EVENT_SEND: ACTION(EVENT_SEND); break; \
	case EVENT_RECV: ACTION(EVENT_RECV); break; \
	case EVENT_COLL: ACTION(EVENT_COLL); break; \
	case EVENT_RANGE: ACTION(EVENT_RANGE); break; \
	case EVENT_MARK: ACTION(EVENT_MARK); break; \
	case EVENT_COUNTER: ACTION(EVENT_COUNTER); break; \
	case EVENT_REQUEST: ACTION(EVENT_REQUEST); break; \
	default: ACTION((enum event_type)(type)); break; \
	}
/* clang-format on */

enum field_kind {
	FIELD_INTEGER,
	FIELD_DURATION, /* clock ticks in a ring, ns everywhere else */
	FIELD_REAL,
	FIELD_CHOICE,
	FIELD_HEX,	   /* all 64 bits matter, so JSON gives it as a string */
	FIELD_TEXT,	   /* a name's id in a ring */
	FIELD_ORDINAL,	   /* holds 1 more than it shows, so that 0 can stand for none */
	FIELD_TRIPLE,	   /* the first of three integers that share a key */
	FIELD_TRIPLE_REST, /* the other two */
};

struct field_schema {
	const char *key;
	enum field_kind kind;
	bool optional; /* left out where it is 0 */
	const char *const *choices;
	unsigned choice_count;
};

struct event_schema {
	const char *type;
	struct field_schema fields[EVENT_MAX_FIELDS];
};

extern const char *const api_names[API_COUNT];
extern const char *const event_flag_names[EVENT_FLAG_COUNT]; /* by bit */
extern const char *const copy_kind_names[COPY_KIND_COUNT];
extern const char *const timing_names[1 + TIMING_HOST + 1]; /* "", and then by enum timing */
extern const char *const process_action_names[PROCESS_DIED + 1];
extern const char *const process_role_names[PROCESS_ROLE_COUNT];
extern const char *const request_action_names[REQUEST_ACTION_COUNT];
extern const char *const sample_state_names[SAMPLE_STATE_COUNT];
extern const char *const reduction_names[REDUCTION_COUNT];

/* clang-format off */
#define ALWAYS(name, of_kind) {.key = (name), .kind = (of_kind)}
#define NUMBER(name) ALWAYS(name, FIELD_INTEGER)
#define OPTIONAL(name, of_kind) {.key = (name), .kind = (of_kind), .optional = true}
#define TRIPLE(name) \
	ALWAYS(name, FIELD_TRIPLE), ALWAYS(name, FIELD_TRIPLE_REST), ALWAYS(name, FIELD_TRIPLE_REST)
#define CHOICE(name, names, is_optional) \
	{(name), FIELD_CHOICE, (is_optional), (names), COUNT_OF(names)}
#define TIMING {"timing", FIELD_CHOICE, false, timing_names + 1, TIMING_HOST + 1}
#define MESSAGE {NUMBER("peer"), NUMBER("tag"), NUMBER("bytes"), NUMBER("comm"), \
	OPTIONAL("comm_peer", FIELD_ORDINAL), OPTIONAL("request", FIELD_INTEGER), \
	CHOICE("timing", timing_names, true)}

/*
 * The fields are in the order of their enums; one too many for EVENT_MAX_FIELDS does not compile.
 * It is in the header so that code made for one type needs no look-up.
 */
static const struct event_schema event_schemas[EVENT_TYPE_COUNT] = {
	[EVENT_KERNEL] = {"kernel", {NUMBER("device"), NUMBER("queue"), TRIPLE("grid"),
		TRIPLE("block"), NUMBER("corr"), TIMING, OPTIONAL("graph", FIELD_INTEGER),
		OPTIONAL("function_type", FIELD_INTEGER)}},
	[EVENT_COPY] = {"copy", {CHOICE("kind", copy_kind_names, false), NUMBER("bytes"),
		NUMBER("device"), NUMBER("queue"), NUMBER("corr"), TIMING}},
	[EVENT_CALL] = {"call", {OPTIONAL("corr", FIELD_INTEGER), OPTIONAL("error", FIELD_INTEGER),
		OPTIONAL("bytes", FIELD_INTEGER), OPTIONAL("repeat", FIELD_INTEGER),
		OPTIONAL("busy", FIELD_DURATION), OPTIONAL("request", FIELD_INTEGER)}},
	[EVENT_SEND] = {"send", MESSAGE},
	[EVENT_RECV] = {"recv", MESSAGE},
	[EVENT_COLL] = {"coll", {NUMBER("comm"), NUMBER("seq"), NUMBER("bytes"), NUMBER("root"),
		NUMBER("size"), CHOICE("op", reduction_names, true),
		OPTIONAL("comm_root", FIELD_ORDINAL), OPTIONAL("request", FIELD_INTEGER),
		CHOICE("timing", timing_names, true)}},
	[EVENT_RANGE] = {.type = "range"},
	[EVENT_MARK] = {.type = "mark"},
	[EVENT_COUNTER] = {"counter", {ALWAYS("value", FIELD_REAL),
		OPTIONAL("device", FIELD_ORDINAL), OPTIONAL("period", FIELD_INTEGER),
		OPTIONAL("kernels_on", FIELD_ORDINAL)}},
	[EVENT_PROCESS] = {"process", {CHOICE("action", process_action_names, false),
		ALWAYS("host", FIELD_TEXT), ALWAYS("command", FIELD_TEXT),
		OPTIONAL("call", FIELD_TEXT), OPTIONAL("status", FIELD_ORDINAL),
		OPTIONAL("signal", FIELD_INTEGER), CHOICE("role", process_role_names, true),
		OPTIONAL("attempt", FIELD_ORDINAL)}},
	[EVENT_CONTROL] = {.type = "control"},
	[EVENT_FAULT] = {"fault", {NUMBER("rule"), NUMBER("peer"), NUMBER("delay")}},
	[EVENT_LOST] = {"lost", {NUMBER("count")}},
	[EVENT_HANDLE] = {"handle", {ALWAYS("value", FIELD_HEX)}},
	[EVENT_COMM] = {"comm", {NUMBER("comm"), NUMBER("size"),
		OPTIONAL("comm_rank", FIELD_ORDINAL), OPTIONAL("members", FIELD_TEXT),
		OPTIONAL("remote_size", FIELD_INTEGER)}},
	[EVENT_REQUEST] = {"request", {NUMBER("request"),
		CHOICE("action", request_action_names, false)}},
	[EVENT_SAMPLE] = {"sample", {ALWAYS("stack", FIELD_TEXT), NUMBER("count"),
		CHOICE("state", sample_state_names, false), OPTIONAL("helper", FIELD_INTEGER)}},
	[EVENT_DEVICE] = {"device", {ALWAYS("host", FIELD_TEXT), NUMBER("device"),
		OPTIONAL("bus", FIELD_TEXT), OPTIONAL("uuid", FIELD_TEXT),
		OPTIONAL("ranks", FIELD_TEXT), OPTIONAL("busy_pct", FIELD_ORDINAL),
		OPTIONAL("memory_bytes", FIELD_ORDINAL), OPTIONAL("clock_mhz", FIELD_ORDINAL),
		OPTIONAL("power_mw", FIELD_ORDINAL), OPTIONAL("temp_c", FIELD_ORDINAL),
		OPTIONAL("throttle", FIELD_TEXT), OPTIONAL("errors", FIELD_ORDINAL)}},
	[EVENT_RUNQUEUE] = {"runqueue", {NUMBER("thread"), NUMBER("period"), NUMBER("running"),
		NUMBER("queued"), OPTIONAL("cpus", FIELD_TEXT)}},
};
#undef ALWAYS
#undef NUMBER
#undef OPTIONAL
#undef TRIPLE
#undef CHOICE
#undef TIMING
#undef MESSAGE
/* clang-format on */

/* The number that an integer field shows; for an ordinal that is none, -1. */
static inline int64_t field_shown(const struct field_schema *schema, int64_t integer)
{
	return (int64_t)((uint64_t)integer - (schema->kind == FIELD_ORDINAL));
}

/* Text from a traced program: any bytes but NUL, and then a NUL. */
struct name {
	const char *text;
	uint32_t length;
	uint32_t index; /* dense, within the block or the pool that holds it */
};

/* Who an event came from. The daemon itself has rank -1. */
struct process_info {
	uint64_t key; /* unique, even where PID namespaces repeat a pid */
	uint64_t job; /* equal for the ranks of one job */
	int32_t rank;
	int32_t pid;
	const struct name *host;
	const struct name *command;
};

union field {
	int64_t integer;
	double real;
	const struct name *text;
};

#define EVENT_HEAD            \
	enum event_type type; \
	enum api api;         \
	unsigned flags;       \
	int32_t tid

/* These seldom change from one event to the next, so hot loops copy and compare them as one. */
struct event_head {
	EVENT_HEAD;
};
_Static_assert(sizeof(struct event_head) == 4 * sizeof(int32_t), "padding would be compared too");

/*
 * No pointer in it is NULL: an event without a name or a site has the empty one. Only whoever makes
 * an event may leave `site` and `function` NULL for that.
 */
struct event {
	union {
		struct {
			EVENT_HEAD;
		};
		struct event_head head;
	};
	int64_t ts;  /* ns since the session's epoch */
	int64_t dur; /* never negative; 0 unless it is a span */
	const struct name *name;
	const struct name *site;     /* of the call that it came from, as in "halo.c:41" */
	const struct name *function; /* the one that holds the site */
	const struct process_info *process;
	union field field[EVENT_MAX_FIELDS];
};

/* No |ts| or dur reaches this (73 years), so sums and differences of a few cannot overflow. */
#define EVENT_TIME_LIMIT (INT64_C(1) << 61)
