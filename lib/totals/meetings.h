/* The insides of `struct stragglers`, shared by its upkeep and its stored form. */
#pragma once

#include "lib/abi/limits.h"
#include "lib/base/map.h"
#include "lib/totals/suspect.h"

/* The members that have entered one collective so far. Those of several nodes add up. */
struct meeting {
	uint64_t seq;
	uint32_t count; /* 0 while the slot is free */
	uint32_t size;
	int32_t last_rank;
	int64_t last_ts;
	uint64_t last_dur;
	uint64_t lead;	/* by how much the others came earlier, in all */
	uint64_t spent; /* how long the others were in the call, in all */
};

struct series_key {
	uint64_t job, api, comm;
};

/* A communicator's collectives that still lack members. */
struct series {
	struct meeting *slots; /* by seq, modulo the capacity */
	size_t capacity;
	uint64_t latest; /* the highest seq so far */
};

struct stragglers {
	struct name_pool *names;
	struct map suspects, series;
	size_t slot_count;
	/* Events come in runs from one thread. */
	struct suspect *recent_suspect;
	struct series *recent_series;
};

/* NULL past the limit on rows. */
struct suspect *stragglers_suspect(struct stragglers *stragglers, struct suspect_key key);

void stragglers_meet(struct stragglers *stragglers, const struct series_key *key,
		     const struct meeting *entered);

/* Blames the last to arrive, if that is known. The meeting need not be complete. */
void stragglers_settle(struct stragglers *stragglers, uint64_t job, const struct meeting *meeting);
