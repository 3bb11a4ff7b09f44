/* A session's tables, graph and metrics. Their cost follows the summary's rows, not its events. */
#pragma once

#include "lib/analysis/analysis.h"
#include "lib/totals/summary.h"
#include "lib/waits/render.h"

/* What a quick analysis of the latest events has found. */
struct gist {
	struct rank_set culprits; /* here, an empty set is no rank */
	struct efficiency efficiency;
};

struct view {
	const char *session;
	const struct summary *summary; /* after summary_resolve_sends */
	int32_t rank;		       /* or ALL_RANKS */
	int64_t now_ns;		       /* a ts; the end of a recording that has not stopped */
	const struct gist *gist;       /* or NULL */
};

/* The parts of the summary that each reads. */
#define KERNELS_PARTS PART_TABLE(TABLE_KERNELS)
#define CALLS_PARTS PART_TABLE(TABLE_CALLS)
/* An earlier release has only the calls. */
#define SITES_PARTS (PART_TABLE(TABLE_SITES) | CALLS_PARTS)
#define RANGES_PARTS PART_TABLE(TABLE_RANGES)
#define COPIES_PARTS PART_TABLE(TABLE_COPIES)
#define MESSAGES_PARTS (PART_TABLE(TABLE_MESSAGES) | PART_PLACED_SENDS | PART_ROSTER)
#define COMMS_PARTS PART_MEMBERS
#define COUNTERS_PARTS PART_COUNTERS
#define DEVICES_PARTS PART_DEVICES
#define RANKS_PARTS PART_PROCESSES
#define GRAPH_PARTS                                                   \
	(RANKS_PARTS | KERNELS_PARTS | CALLS_PARTS | MESSAGES_PARTS | \
	 PART_TABLE(TABLE_COLLECTIVES) | PART_TABLE(TABLE_FAULTS))
#define METRICS_PARTS                                                              \
	(RANKS_PARTS | KERNELS_PARTS | CALLS_PARTS | RANGES_PARTS | COPIES_PARTS | \
	 MESSAGES_PARTS | PART_STEPS | COUNTERS_PARTS | DEVICES_PARTS)

/* Once nothing records, the same totals give the same bytes, in whatever order they were added. */
void render_kernels(const struct view *view, struct buffer *out);
void render_calls(const struct view *view, struct buffer *out);
void render_sites(const struct view *view, struct buffer *out);
void render_ranges(const struct view *view, struct buffer *out);
void render_copies(const struct view *view, struct buffer *out);
void render_messages(const struct view *view, struct buffer *out);
void render_comms(const struct view *view, struct buffer *out);
void render_counters(const struct view *view, struct buffer *out);
void render_devices(const struct view *view, struct buffer *out);
void render_ranks(const struct view *view, struct buffer *out);
void render_graph(const struct view *view, struct buffer *out);
void render_metrics(const struct view *view, struct buffer *out);
