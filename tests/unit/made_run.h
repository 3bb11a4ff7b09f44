/* Made-up runs for the analysis: ranks with clocks of their own, whose events go to a store. */
#pragma once

#include <sys/param.h>

#include "lib/abi/clock.h"
#include "lib/analysis/analysis.h"
#include "lib/store/block_encode.h"
#include "lib/store/name_pool.h"
#include "tests/unit/scratch.h"

#define MS NS_PER_MS
#define US NS_PER_US

struct made_rank {
	struct process_info info;
	int64_t now;	   /* where its thread has come to */
	int64_t queues[2]; /* when each is done */
	int64_t skew;	   /* added to the times that it records */
	int64_t ids, collectives;
	int32_t tid;
	bool is_untraced;
};

/* The ranks of a node share a block, so add a node's events before the next's to keep them few. */
static struct made_run {
	struct task task;
	struct name_pool names;
	struct made_rank *ranks;
	int size, ranks_per_node;
	struct block_encoder *encoders;
	size_t *pending; /* by node: events in its block */
	const char *site;
} run;

static inline int node_count(void)
{
	return (run.size - 1) / run.ranks_per_node + 1;
}

static inline void store_node(int node)
{
	SCOPED_BUFFER block = {0};

	if (!run.pending[node])
		return;
	block_finish(&run.encoders[node], (uint64_t)node + 1, 0, &block);
	REQUIRE(!store_append(run.task.store, &block));
	run.pending[node] = 0;
}

static inline void store_run(void)
{
	for (int node = 0; node < node_count(); node++)
		store_node(node);
}

static inline void end_run(void)
{
	if (!run.size)
		return;
	for (int node = 0; node < node_count(); node++)
		block_encoder_free(&run.encoders[node]);
	store_close(run.task.store);
	name_pool_free(&run.names);
	free(run.encoders);
	free(run.pending);
	free(run.ranks);
	run.size = 0;
}

static inline void begin_run(int size, int ranks_per_node)
{
	end_run();
	empty_scratch();
	run = (struct made_run){{open_scratch_store((struct store_cursor){0}, NULL), .folder = "/"},
				.ranks = must_calloc((size_t)size, sizeof(*run.ranks)),
				size,
				ranks_per_node,
				.site = ""};
	run.encoders = must_calloc((size_t)node_count(), sizeof(*run.encoders));
	run.pending = must_calloc((size_t)node_count(), sizeof(*run.pending));
	for (int rank = 0; rank < size; rank++)
		run.ranks[rank] = (struct made_rank){
			{(uint64_t)rank + 1, 1, rank, 100 + rank, &name_empty, &name_empty},
			.tid = 1};
	task_begin(&run.task, 1);
}

#define FOR_EACH_RANK(rank) for (int rank = 0; (rank) < run.size; (rank)++) /* NOLINT: a name */

static inline const struct name *made_name(const char *text)
{
	return name_pool_text(&run.names, text);
}

static inline void emit(int rank, const char *name, int64_t start, int64_t end, struct event event)
{
	const struct made_rank *made = &run.ranks[rank];
	const int node = rank / run.ranks_per_node;

	event.name = made_name(name);
	event.site = event.site ?: made_name(run.site);
	event.process = &made->info;
	event.tid = made->tid;
	event.ts = start + made->skew;
	event.dur = end - start;
	if (made->is_untraced)
		return;
	block_add_event(&run.encoders[node], &event);
	if (++run.pending[node] == 30000)
		store_node(node);
}

/* A call of the rank's thread, which lasts until `end` if that is later than now. */
static inline void call_until(int rank, const char *name, int64_t end, struct event event)
{
	int64_t *now = &run.ranks[rank].now;

	emit(rank, name, *now, MAX(*now, end), event);
	*now = MAX(*now, end);
}

static inline struct event call_of(enum api api, enum call_field field, int64_t value)
{
	struct event event = {.type = EVENT_CALL, .api = api};

	event.field[field].integer = value;
	return event;
}

static inline struct event message(enum event_type type, int peer, int64_t bytes, int64_t request)
{
	return (struct event){.type = type,
			      .api = API_MPI,
			      .field = {[MESSAGE_PEER] = {peer},
					[MESSAGE_BYTES] = {bytes},
					[MESSAGE_REQUEST] = {request}}};
}

static inline struct event nested(struct event event)
{
	event.flags = EVENT_NESTED;
	return event;
}

static inline struct event completion_of(int64_t request)
{
	return nested((struct event){
		.type = EVENT_REQUEST,
		.api = API_MPI,
		.field = {[REQUEST_ID] = {request}, [REQUEST_ACTION] = {ACTION_COMPLETE}}});
}

static inline struct event collective_of(int rank, enum api api, int root, int64_t bytes)
{
	return (struct event){.type = EVENT_COLL,
			      .api = api,
			      .field = {[COLL_SEQ] = {++run.ranks[rank].collectives},
					[COLL_BYTES] = {bytes},
					[COLL_ROOT] = {root},
					[COLL_SIZE] = {run.size}}};
}

static inline void work(int rank, int64_t ns)
{
	run.ranks[rank].now += ns;
}

static inline int64_t latest_rank(void)
{
	int64_t latest = 0;

	FOR_EACH_RANK(rank)
		latest = MAX(latest, run.ranks[rank].now);
	return latest;
}

static inline void meet(const char *name, int64_t bytes, int64_t cost_ns)
{
	const int64_t end = latest_rank() + cost_ns;

	FOR_EACH_RANK(rank)
		call_until(rank, name, end, collective_of(rank, API_MPI, -1, bytes));
}

/* The ranks start one after the other, and then meet. */
static inline void open_world(void)
{
	FOR_EACH_RANK(rank)
		call_until(rank, "MPI_Init", 100 * MS + rank % 8 * 10 * MS,
			   call_of(API_MPI, CALL_BYTES, 0));
	meet("MPI_Barrier", 0, 0);
}

static inline void close_world(void)
{
	const int64_t end = latest_rank() + 300 * MS;

	FOR_EACH_RANK(rank)
		call_until(rank, "MPI_Finalize", end, call_of(API_MPI, CALL_BYTES, 0));
}

/* A send that returns at once, and its receive. */
static inline void pass(int from, int to, int64_t flight_ns)
{
	call_until(from, "MPI_Send", 0, message(EVENT_SEND, to, 8, 0));
	call_until(to, "MPI_Recv", run.ranks[from].now + flight_ns,
		   message(EVENT_RECV, from, 8, 0));
}

/* Queues a kernel that begins no sooner than `after`. Returns when it ends. */
static inline int64_t launch(int rank, int queue, const char *name, int64_t ns, int64_t after)
{
	struct made_rank *made = &run.ranks[rank];

	call_until(rank, "cudaLaunchKernel", 0, call_of(API_CUDA, CALL_CORR, ++made->ids));

	const int64_t start = MAX(MAX(made->now, made->queues[queue]), after);

	emit(rank, name, start, made->queues[queue] = start + ns,
	     (struct event){.type = EVENT_KERNEL,
			    .api = API_CUDA,
			    .field = {[KERNEL_QUEUE] = {queue}, [KERNEL_CORR] = {made->ids}}});
	return made->queues[queue];
}

static inline void synchronize(int rank, int queue)
{
	call_until(rank, "cudaStreamSynchronize", run.ranks[rank].queues[queue],
		   call_of(API_CUDA, CALL_BYTES, 0));
}
