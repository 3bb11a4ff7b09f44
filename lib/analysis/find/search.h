/* What the searches for the several types of cause share. */
#pragma once

#include "lib/analysis/find/cause.h"
#include "lib/analysis/find/peers.h"

/* A smaller share of the time gets no row. */
#define LISTED 0.005
/*
 * What scheduling adds to transfers it also adds to work. These shares of it are above what healthy
 * jobs showed on an overloaded machine: as one rank's excess, and as unevenness.
 */
#define NOISE_IN_A_RANK 0.6
#define NOISE_IN_ALL 0.12

struct search {
	const struct model *model;
	struct causes *causes;
	struct standing *standings;
	int64_t *own;
	int error;
};

static inline int64_t share_of_run(const struct search *search, double share)
{
	return (int64_t)(share * (double)search->model->length_ns);
}

static inline enum kind kind_of(const struct search *search, const struct cell *cell)
{
	return activity_of(search->model, cell)->kind;
}

static inline const struct standing *standing_of(const struct search *search,
						 const struct cell *cell)
{
	return &search->standings[cell - search->model->cells];
}

static inline bool is_work(enum kind kind)
{
	return kind != KIND_TRANSFER && kind != KIND_LAUNCH;
}

int64_t replay_gain(struct search *search);

/*
 * `sure_ns` is the part of the gain that is no single mishap. On a machine that keeps ranks waiting
 * for a processor their work varies too, so a cause must then stand out by more.
 */
void add_cause(struct search *search, struct cause cause, int64_t sure_ns, double noise_share);

uint32_t *one_rank(uint32_t rank);

/* The cell that has most of the activity that has most of `weights`, which are by cell. */
uint32_t heaviest(const struct model *model, const int64_t *weights, double *share);
