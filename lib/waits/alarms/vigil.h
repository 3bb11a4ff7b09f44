/* When a verdict of `hang` deserves an alert, and when it has cleared. One vigil is for one job. */
#pragma once

#include "lib/alerts/ledger.h"
#include "lib/waits/graph.h"

#define HANG_PATIENCE_NS (5 * NS_PER_S)
/* Where the job is seen to be at work, or `hang` says `none` of calls that are stalled. */
#define HANG_LONG_PATIENCE_NS (60 * NS_PER_S)

/* A zeroed one has seen nothing. Times are `ts`. */
struct vigil {
	uint64_t verdict; /* a hash of its first line, or 0 for none */
	int64_t verdict_ns;
	bool is_told; /* that verdict has its row */
	bool has_begun, has_seen_verdict;
	int64_t began_ns;
	size_t seen_ranks, failures; /* at the latest verdict */
};

/* What is due. `kind` is ALERT_HANG, ALERT_RESUMED, or ALERT_KIND_COUNT for nothing. */
struct finding {
	enum alert_kind kind;
	uint64_t key;
	int64_t lasted_ns;
	bool knows_culprits;
};

/* Whether the verdict is so new that its alert is about to be due. */
static inline bool vigil_is_alarmed(const struct vigil *vigil, int64_t now)
{
	return vigil->verdict && now - vigil->verdict_ns < HANG_PATIENCE_NS;
}

/* Takes the job's diagnosis as of `now`, and the rows so far. */
struct finding vigil_look(struct vigil *vigil, const struct job *job, const struct ledger *ledger,
			  int64_t now);
