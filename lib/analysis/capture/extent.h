/* Which job of a capture to analyse, and which part of its time can be trusted to be its work. */
#pragma once

#include "lib/analysis/capture/capture.h"

struct extent {
	uint64_t job;
	size_t other_jobs;
	int64_t from_ns, to_ns; /* equal if nothing is left */
	bool is_cut;		/* it was too long */
	bool was_restarted;	/* an earlier recording is left out */
	bool has_start;		/* the capture has the job's first messages */
	uint64_t lost;		/* events; the extent keeps clear of them */
	bool is_spoilt;		/* too little is clear of them */
};

/* `bounds` are those of `step_count` steps. */
struct extent extent_of(const struct capture *capture, const int64_t *bounds, size_t step_count);
