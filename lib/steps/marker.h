/* What ends a step. docs/steps.md says how one is chosen. */
#pragma once

#include "lib/base/runtime.h"

/* Best first. Stored on disk: append, never reorder. */
enum marker_kind {
	MARKER_NONE,
	MARKER_NAMED,
	MARKER_OPTIMIZER,
	MARKER_RANGE,
	MARKER_TALK, /* a message or a collective */
	MARKER_WORK, /* any other call, or a kernel */
	MARKER_KIND_COUNT
};

#define OPTIMIZER_RANGE "optimizer"
#define MOST_STRIDE 32

struct marker {
	enum marker_kind kind;
	/* For the kinds from MARKER_RANGE on: every `stride`th event with that sign, in a thread.
	 */
	uint64_t sign;
	int32_t tid;
	uint32_t stride;
	char name[64]; /* for people; it may be cut short */
};

/* The kind of marker that an event could be by repeating, or MARKER_NONE. */
ALWAYS_INLINE enum marker_kind marker_kind_of(enum event_type type)
{
	if (type == EVENT_SEND || type == EVENT_RECV || type == EVENT_COLL)
		return MARKER_TALK;
	if (type == EVENT_CALL || type == EVENT_KERNEL)
		return MARKER_WORK;
	return type == EVENT_RANGE ? MARKER_RANGE : MARKER_NONE;
}

/* Stored on disk. Without its digits, "step 7" is the same range as "step 8". */
uint64_t name_sign(const struct name *name, bool without_digits);

static inline uint64_t event_sign(enum event_type type, uint64_t of_name, uint64_t of_site)
{
	return (of_name ^ (of_site << 1 | of_site >> 63)) + type;
}

/* Whether `step PATTERN` means this name. */
bool step_pattern_matches(const char *pattern, const struct name *name);

/* The same answer as the drain gives, for an event of the right process that is read back. */
bool marker_matches(const struct marker *marker, const char *pattern, const struct event *event);

/* Where the counting of a marker's events stands. A step's end is {.end_ns = that}. */
struct marker_count {
	int64_t end_ns; /* of the latest that counted */
	uint32_t since_step;
};

/* Whether an event is part of the one that ended then, as the messages of one wait are. */
static inline bool is_same_occasion(enum marker_kind kind, int64_t then_ns, int64_t ts,
				    int64_t end_ns)
{
	return kind > MARKER_RANGE ? ts + (end_ns - ts) / 2 <= then_ns
				   : ts < then_ns || end_ns == then_ns;
}

/* Counts one of the marker's events. True if it ends a step. */
static inline bool marker_count(const struct marker *marker, struct marker_count *count, int64_t ts,
				int64_t end_ns)
{
	if (is_same_occasion(marker->kind, count->end_ns, ts, end_ns))
		return false;
	count->end_ns = end_ns;
	if (++count->since_step < marker->stride)
		return false;
	count->since_step = 0;
	return true;
}
