/* The model laid out in time, for pictures of it. Times are `ts`. Texts last as the analysis does.
 */
#pragma once

#include "lib/analysis/analysis.h"
#include "lib/waits/render/rank_list.h"

/* What a picture tells apart. */
enum doing {
	DOING_COMPUTE,
	DOING_KERNEL,
	DOING_TRANSFER, /* a message, collective or copy, once its partners are there */
	DOING_OVERHEAD, /* any other call, launching, input, gc and checkpoints */
	DOING_AWAIT_RANK,
	DOING_AWAIT_DEVICE,
	DOING_NOTHING, /* only a device's queue does */
};

/* Only so many of the first rows of `causes` are marked. */
#define MARKED_CAUSES 6

struct span {
	int64_t from_ns, to_ns;
	int32_t rank;
	bool is_on_device;
	enum doing doing;
	uint32_t lane;	   /* the thread or queue */
	uint32_t activity; /* for analysis_describe */
	unsigned causes;   /* a bit for each row of `causes` that it is a part of */
};

typedef void span_visitor(void *context, const struct span *span);

/* The pieces of the critical path, the latest first. They have no `causes`. */
void analysis_walk_path(const struct analysis *analysis, span_visitor *visit, void *context);

/*
 * Each rank's main thread and device queues, by rank, lane and time. A lane's spans leave no gap
 * from the start of what is covered. Returns 0 or -errno.
 */
int analysis_walk_ranks(struct analysis *analysis, span_visitor *visit, void *context);

struct description {
	const char *kind, *site;
};

/* KIND and SITE as in `path`. It appends NAME, not escaped. */
struct description analysis_describe(const struct analysis *analysis, uint32_t activity,
				     struct buffer *name);

/* After analysis_verdict: adds the first ranks of each marked cause, up to `most` of each. */
void analysis_add_suspects(const struct analysis *analysis, size_t most, struct rank_list *ranks);
