/* A summary's rows, added up and put in order for the views. */
#pragma once

#include "lib/views/views.h"

/* The parts of a row's key that keep rows apart. */
enum grouping {
	BY_NAME = 1,
	BY_DETAIL = 2,
	BY_RANK = 4,
	BY_API = 8,
};

struct sum {
	struct row row;
	uint64_t merged; /* how many rows went into it */
};

struct sums {
	struct map map;
	struct sum **sorted; /* longest first if they are by API, else by rank and detail */
	size_t count;
	uint64_t total_ns;
};

struct sums sums_collect(const struct view *view, enum summary_table table, unsigned grouping);
void sums_free(struct sums *sums);

/* The view's processes by rank, host and pid. The caller frees the array. */
const struct process_row **sorted_processes(const struct view *view, size_t *count);

#define TOP_KERNELS 3

/* All the processes that have had one rank. */
struct rank_sum {
	int32_t rank;
	const struct name *host;
	uint32_t processes[PROCESS_STATE_COUNT];
	uint64_t events, lost, recorded_ns, device_ns;
	uint64_t mpi_ns, mpi_setup_ns; /* the second, in opening and closing the world, is not in
					  the first */
	const struct row *top_kernels[TOP_KERNELS]; /* longest first; NULL where it has fewer */
};

/* Its recorded time without the world's opening and closing. */
static inline uint64_t working_ns(const struct rank_sum *sum)
{
	return sum->recorded_ns > sum->mpi_setup_ns ? sum->recorded_ns - sum->mpi_setup_ns : 0;
}

/* Fills `ranks`, by int32_t rank and in its order. Needs RANKS_, KERNELS_ and CALLS_PARTS. */
void rank_sums_collect(const struct view *view, struct map *ranks);

/* A share from 0 to 100. Threads and queues overlap, so a part may exceed its whole. */
double percent_of(uint64_t part, uint64_t whole);

extern const char *const process_state_names[PROCESS_STATE_COUNT];
