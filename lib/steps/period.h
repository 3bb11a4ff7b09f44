/* Finding what repeats once a step, among some thousands of one process's events. */
#pragma once

#include "lib/steps/marker.h"

struct heard_event {
	uint64_t sign;
	int64_t ts, end_ns;
	const struct name *name;
	int32_t tid;
	uint16_t type;
	uint16_t flavor; /* a message's peer or a collective's bytes, hashed */
};

struct period {
	struct marker marker; /* of MARKER_NONE if nothing repeats */
	int64_t start_ns;     /* of the first step */
	int64_t first_end_ns; /* of the marker's first count; start_ns if no whole step precedes it
			       */
	int64_t covered_ns;   /* by the steps */
	bool is_sparse;	      /* ranges that leave most of a step outside */
	bool only_sends;      /* nothing holds this process to the pace of the others */
};

/*
 * The events are of one kind, and each thread's are in the order in which they ended. Where they
 * reach back to the program's start, a step ends where its loop does.
 */
struct period period_find(enum marker_kind kind, const struct heard_event *events, size_t count,
			  bool has_start);
