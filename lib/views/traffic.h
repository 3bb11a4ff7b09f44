/* Who talks to whom: what graph.dot draws. */
#pragma once

#include "lib/views/sums.h"

/* With more ranks than this, each host's ranks are one party. */
#define MOST_SEPARATE_RANKS 512

/* A rank, or a host's ranks. */
struct party {
	int32_t *ranks; /* in order; -1 stands for all processes outside the world */
	size_t rank_count;
	const struct rank_sum *first; /* NULL if it is not traced */
	uint64_t recorded_ns, mpi_ns;
	uint64_t inner_bytes;	     /* of messages between a host's own ranks */
	size_t culprits;	     /* how many of its ranks slow the job */
	size_t died, failed, slowed; /* how many of its ranks did, or had a rule do it to them */
};

struct flow {
	size_t from, to; /* parties */
	uint64_t messages, bytes, delayed;
};

struct traffic {
	bool is_by_host;
	struct party *parties; /* by their first rank */
	size_t party_count;
	struct flow *flows; /* delayed ones first, and then the heaviest */
	size_t flow_count;
	struct map rank_sums;
};

struct traffic traffic_collect(const struct view *view);
void traffic_free(struct traffic *traffic);
