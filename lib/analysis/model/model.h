/*
 * The one model of a run: a graph of points in time. Each operation of a thread or a device's
 * queue has two, its start and its end. A point follows the one before it in its lane, and its
 * sources in other lanes; it comes its `own` time after the last of them. So an operation's start
 * owns the work or the latency before it, and its end owns what is left of it after all waiting.
 */
#pragma once

#include "lib/analysis/capture/extent.h"
#include "lib/base/memory.h"

#define START_OF(op) (2 * (uint32_t)(op))
#define END_OF(op) (2 * (uint32_t)(op) + 1)
#define OP_OF(point) ((point) / 2)

/* From about this size, 32 KiB, a message moves only once its receiver is ready. */
#define LARGE_SIZE 16

enum op_flag {
	OP_TRANSFERS = 1,
	OP_IS_BLIND = 2,      /* it may have waited for a partner that the model lacks */
	OP_RECEIVES = 4,      /* from its partner, and does not only send to it */
	OP_CROSSES_NODES = 8, /* its message or collective does */
};

struct op {
	uint32_t place; /* NONE for a lane's first, which marks time 0, and for a meeting */
	uint32_t scope; /* the ranges that were open before it, or at its launch */
	uint32_t lane;	/* NONE for a meeting: the moment when a collective's last member entered */
	union {
		uint32_t partner;    /* the rank of the message that it hangs on, or NONE */
		uint32_t last_entry; /* a meeting's: that member's point */
	};
	uint8_t flags;
	uint8_t size; /* of its largest message, as in a record */
};

enum lane_kind {
	LANE_MAIN, /* a process's main thread, with those that only take turns with it */
	LANE_THREAD,
	LANE_QUEUE,
};

struct lane {
	enum lane_kind kind;
	uint32_t rank;
	uint32_t first_op, end_op;
};

/* Ranks go by their index in `ranks`, where they are in order. */
struct rank {
	int32_t number;
	uint64_t node;
	uint32_t first_lane, end_lane;
	uint64_t process_key; /* with `tid`, of its busiest main thread */
	int32_t tid;
	int64_t delay_ns; /* for which a rule holds its messages back, or 0 */
};

/* Ranges, one inside the other. Scope 0 has none. */
struct scope {
	uint32_t parent, place;
};

enum kind {
	KIND_COMPUTE,
	KIND_KERNEL,
	KIND_COPY,
	KIND_CALL,
	KIND_TRANSFER,
	KIND_LAUNCH,
	KIND_INPUT,
	KIND_GC,
	KIND_CHECKPOINT,
	KIND_COUNT
};

enum phase {
	PHASE_BETWEEN, /* the host's work, from `before` to `place` */
	PHASE_INSIDE,
	PHASE_QUEUED, /* from a launch until the device began */
};

/* One thing that ranks spend time on. */
struct activity {
	enum kind kind;
	enum phase phase;
	uint32_t before, place, scope;
	uint8_t size;
	bool is_blind;
	uint32_t first, count; /* its cells, in `alike` */
};

/* An activity on one rank; of a transfer, with one partner. */
struct cell {
	uint32_t activity, rank, partner;
	uint8_t flags;		      /* of any of its operations */
	uint32_t first, count;	      /* its points, in `members` */
	int64_t total_ns, on_path_ns; /* of their own times */
};

struct model {
	struct task *task;
	struct vocabulary words;
	struct extent extent;
	bool has_delays;
	bool lacks_launches;		     /* some devices' work has no calls beside it */
	bool lacks_device_times;	     /* so some devices' communication cannot be followed */
	bool has_device_links, has_partners; /* any message or collective: on a device, at all */
	/* Of the collectives that run in the background: how many more no call awaits than some do.
	 */
	int64_t unawaited_excess;
	int32_t world_size; /* as far as the events tell */

	struct rank *ranks;
	struct lane *lanes;
	struct op *ops;
	struct scope *scopes;
	struct activity *activities;
	struct cell *cells;
	size_t rank_count, lane_count, op_count, scope_count, activity_count, cell_count;

	/* By point. Times count from the extent's start. */
	int64_t *time, *own;
	uint32_t *cell_of;	/* NONE for a meeting's, and for a lane's first two */
	uint32_t *first_source; /* into `sources`; a point's end where the next one's begin */

	uint32_t *sources; /* a meeting's are sorted; the others' as they were added */
	uint32_t *members;
	uint32_t *alike; /* cells, by activity */
	uint32_t *order; /* every point after all that it follows, but for those at time 0 */
	size_t order_count;
	int64_t length_ns;   /* when the last main thread or device is done */
	uint32_t last_point; /* at which that is */
};

/* For sorting and seeking points or ranks. */
static inline int compare_indexes(const void *left, const void *right)
{
	return ORDER(*(const uint32_t *)left, *(const uint32_t *)right);
}

static inline const struct place *place_of_op(const struct model *model, uint32_t op)
{
	return &model->words.places[model->ops[op].place];
}

static inline bool is_meeting(const struct model *model, uint32_t point)
{
	return model->ops[OP_OF(point)].lane == NONE;
}

/* Not for a meeting's. */
static inline const struct lane *lane_of(const struct model *model, uint32_t point)
{
	return &model->lanes[model->ops[OP_OF(point)].lane];
}

static inline const struct activity *activity_of(const struct model *model, const struct cell *cell)
{
	return &model->activities[cell->activity];
}

/* What a point of `order` had to wait for last: a source, or else the point before it. */
static inline uint32_t binding_of(const struct model *model, uint32_t point)
{
	uint32_t last = point - 1;

	for (uint32_t i = model->first_source[point]; i < model->first_source[point + 1]; i++)
		if (model->time[model->sources[i]] > model->time[last])
			last = model->sources[i];
	return last;
}

/* The index of the rank with this number, or NONE. */
static inline uint32_t rank_index(const struct model *model, int32_t number)
{
	size_t low = 0, high = model->rank_count;

	if ((size_t)number < high && model->ranks[number].number == number)
		return (uint32_t)number;
	while (low < high) {
		const size_t middle = low + (high - low) / 2;

		if (model->ranks[middle].number < number)
			low = middle + 1;
		else
			high = middle;
	}
	return low < model->rank_count && model->ranks[low].number == number ? (uint32_t)low : NONE;
}
