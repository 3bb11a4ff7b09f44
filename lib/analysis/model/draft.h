/* A model while it is built: its lanes first, and then the edges between them. */
#pragma once

#include <sys/param.h>

#include "lib/analysis/model/model.h"
#include "lib/base/memory.h"

/* One rank's side of a message or a collective. */
struct link {
	uint32_t posted;    /* the operation that began it */
	uint32_t completed; /* the one that saw it done, or NONE */
	uint32_t probed;    /* one that waited for the message before that, or NONE */
	uint32_t rank;
	uint32_t comm; /* of a collective with no communicator, its name's index */
	uint32_t tag;  /* or a collective's number */
	int32_t peer;  /* or the root; a rank's number, not its index */
	uint8_t size;
	bool is_early; /* it began before the extent */
	bool is_synchronous;
	bool is_on_device;
};

struct links {
	struct link *items;
	size_t count;
};

struct edge {
	uint32_t from, to;
};

/* A call that queued work for a device, or that work. */
struct queued {
	uint32_t corr;
	uint32_t op;
};

struct draft {
	struct model *model;
	struct capture *capture;
	int64_t to_ns;		/* the extent's end, in the model's time */
	int64_t clock_slack_ns; /* how far two nodes' clocks may disagree */
	size_t op_capacity;
	struct numbering scopes;
	struct links sends, receives, collectives;
	struct links unnumbered; /* collectives that only their times can tell apart */
	struct edge *edges;
	size_t edge_count;

	/* Of the process that is being added. */
	uint32_t rank;
	struct queued *launches, *works;
	size_t launch_count, work_count;
};

/* ARRAY_PUSH for the hot loops: no call but to grow, and the item is not zeroed. */
#define PUSH(items, count)                                                                         \
	((count) & ((count)-1)                                                                     \
		 ? (void)0                                                                         \
		 : (void)((items) = must_realloc((items), MAX(2 * (count), 1), sizeof(*(items)))), \
	 &(items)[(count)++])

static inline uint32_t add_op(struct draft *draft, struct op op, int64_t start, int64_t end)
{
	struct model *model = draft->model;

	if (model->op_count == draft->op_capacity) {
		draft->op_capacity += draft->op_capacity / 2 + 64;
		model->ops = must_realloc(model->ops, draft->op_capacity, sizeof(op));
		model->time = must_realloc(model->time, 2 * draft->op_capacity, sizeof(start));
	}
	model->ops[model->op_count] = op;
	model->time[START_OF(model->op_count)] = start;
	model->time[END_OF(model->op_count)] = end;
	return (uint32_t)model->op_count++;
}

static inline void add_edge(struct draft *draft, uint32_t from, uint32_t to)
{
	*PUSH(draft->edges, draft->edge_count) = (struct edge){from, to};
}

static inline int64_t start_time(const struct draft *draft, uint32_t op)
{
	return draft->model->time[START_OF(op)];
}

static inline int64_t end_time(const struct draft *draft, uint32_t op)
{
	return draft->model->time[END_OF(op)];
}

/* A device's clock is put on its host's only so well. */
#define DEVICE_SLACK_NS 20000
/* The same for two processes of one node. */
#define NODE_SLACK_NS 1000

static inline bool are_apart(const struct draft *draft, const struct link *a, const struct link *b)
{
	return draft->model->ranks[a->rank].node != draft->model->ranks[b->rank].node;
}

/* By how much an effect at one of these may seem to precede its cause at the other. */
static inline int64_t slack_between(const struct draft *draft, const struct link *a,
				    const struct link *b)
{
	return (are_apart(draft, a, b) ? draft->clock_slack_ns : 0) +
	       (a->is_on_device ? DEVICE_SLACK_NS : NODE_SLACK_NS);
}
