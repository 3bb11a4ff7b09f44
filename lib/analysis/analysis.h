/*
 * Why a run is slow: what the rest of gputrace may ask of the one model of it. docs/why.md gives
 * the method. An analysis belongs to one thread, and its answers last as long as it does.
 */
#pragma once

#include "lib/base/buffer.h"
#include "lib/ctl/window.h"
#include "lib/timeline/task.h"

struct analysis;

/* Step i runs from bounds[i] to bounds[i + 1], as one rank saw it. Zeroed, there are none. */
struct step_bounds {
	const int64_t *bounds;
	size_t count; /* of steps */
};

/*
 * Models the window in the task's store, without start-up and shutdown; of a long window, its
 * latest part. The steps must outlast it. Returns 0 or -errno; close it either way.
 */
int analysis_open(struct analysis **opened, struct task *task, const struct window *window,
		  const struct step_bounds *steps);
void analysis_close(struct analysis *analysis);

/* About how many of a window's latest events it reads. */
uint64_t analysis_most_events(size_t node_count);

struct covered {
	int64_t from_ns, to_ns;
	bool is_cut; /* the window begins earlier, but was too long */
};
struct covered analysis_covered(const struct analysis *analysis);

enum verdict_kind {
	VERDICT_UNKNOWN,
	VERDICT_NONE,
	VERDICT_RANKS,
	VERDICT_UNEVEN,
	VERDICT_COMMUNICATION,
	VERDICT_HOST,
};

struct verdict {
	enum verdict_kind kind;
	const char *line;	 /* the first of `why`, without its newline */
	const char *cause;	 /* the top cause as one line of plain text, or "" */
	const char *site;	 /* of the top cause, or "" */
	const int32_t *culprits; /* sorted; only for VERDICT_RANKS */
	size_t culprit_count;
};

/* Each is from 0 to 1, or NAN where it does not apply. */
struct efficiency {
	double parallel, load_balance, communication, serialization, transfer;
	double device_parallel, device_load_balance, device_communication, device_orchestration;
	double overlap;
};

/* These replay the run several times, when first asked. Each returns 0 or -errno. */
int analysis_verdict(struct analysis *analysis, struct verdict *verdict);
int analysis_efficiency(struct analysis *analysis, struct efficiency *efficiency);

/* The waiting that began with one rank, however many ranks passed it on. */
struct rank_blame {
	int32_t rank;
	uint64_t times_last;	/* collectives whose last member was late because of it */
	int64_t wait_caused_ns; /* added up over the other ranks that waited */
	const char *kernel;	/* the kernel of its own that caused most of that, or NULL */
};

/* One for each traced rank, by rank. Returns how many. */
size_t analysis_blame(struct analysis *analysis, const struct rank_blame **blame);

struct step_waiting {
	bool is_covered; /* if not, the rest is unknown */
	int64_t wait_ns; /* for other ranks: the mean of all ranks */
	int32_t slowest; /* the rank with which most of that began, or -1 */
};

/* One for each of the steps that it was opened with. */
const struct step_waiting *analysis_step_waiting(struct analysis *analysis);

/* The files. Each appends its text, and returns 0 or -errno. */
int analysis_render_why(struct analysis *analysis, struct buffer *out);
int analysis_render_causes(struct analysis *analysis, struct buffer *out);
int analysis_render_path(struct analysis *analysis, struct buffer *out);
int analysis_render_efficiency(struct analysis *analysis, struct buffer *out);
