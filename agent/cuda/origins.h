/* What is remembered of each submission, by its correlation id, until newer ones push it out. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

/* A record may come before its launch has returned. Whichever is first says so here. */
enum origin_tally {
	TALLY_NONE,
	TALLY_EXPECTED,
	TALLY_CAME,
};

struct cuda_origin {
	_Atomic uint32_t corr; /* released last: publishes the next four */
	_Atomic uint32_t tid;
	_Atomic uint32_t call; /* its name, with the site */
	_Atomic uint32_t name; /* of its kernel, or NAME_NONE */
	_Atomic uint64_t ticks;
	_Atomic bool is_due; /* it launched a kernel or a graph that CUPTI records */
	_Atomic bool has_ended;
	_Atomic uint8_t tally; /* enum origin_tally */
	/* Of its kernel, in monotonic ns. `end` is 0 until it is known, and publishes `start`. */
	_Atomic uint64_t start, end;
};

void cuda_origin_note(uint32_t corr, uint32_t tid, uint32_t call, uint32_t name, uint64_t ticks);

/* Walks those that are due, starting from NULL. */
const struct cuda_origin *cuda_origin_next_due(const struct cuda_origin *previous);

/* Some records will never come, so none is counted on any more. */
void cuda_origins_cancel(void);

/* NULL if it was never noted, or is forgotten. */
struct cuda_origin *cuda_origin_of(uint32_t corr);
