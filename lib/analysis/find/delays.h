/*
 * Each wait for another rank, passed back to the rank with which it began. A rank that was late
 * because it had waited itself only passed the delay on (Böhme et al., ICPP 2010).
 */
#pragma once

#include "lib/analysis/model/model.h"

struct delay {
	int64_t from_ns, to_ns;
	uint32_t point;	  /* that waited */
	uint32_t awaited; /* the rank */
	uint32_t origin;  /* the rank from which that one had its own delay; or the same */
	float passed_on;  /* the share that is the origin's */
};

struct delays {
	struct delay *items; /* by point */
	size_t count;
};

/* Those from a time of the model's on. The caller frees the items. */
struct delays delays_of(const struct model *model, int64_t since_ns);

static inline uint32_t chief_cause(const struct delay *delay)
{
	return delay->passed_on >= 0.5F ? delay->origin : delay->awaited;
}
