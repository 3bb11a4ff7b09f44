/* The insides of an analysis, which only this folder sees. Each answer is made when first asked. */
#pragma once

#include "lib/analysis/analysis.h"
#include "lib/analysis/find/causes.h"
#include "lib/analysis/find/delays.h"
#include "lib/analysis/find/functions.h"
#include "lib/analysis/find/hardware.h"
#include "lib/base/memory.h"

struct analysis {
	struct model model;
	struct step_bounds steps;
	int64_t *own; /* room for a replay */

	bool has_causes, has_delays;
	struct causes causes;
	struct function *functions; /* by cause */
	struct hardware hardware;   /* with the causes */
	struct delays delays;

	struct verdict verdict; /* once it has a line */
	struct buffer line, cause;
	int32_t *culprits;
	struct rank_blame *blame;
	struct step_waiting *waiting;
};

static inline int64_t *room_for_replay(struct analysis *analysis)
{
	if (!analysis->own)
		analysis->own =
			must_realloc(NULL, 2 * analysis->model.op_count + 1, sizeof(int64_t));
	return analysis->own;
}

/* Whether there is nothing to go by: no time, or none that can be trusted. */
static inline bool is_blank(const struct model *model)
{
	return !model->length_ns || model->extent.is_spoilt;
}

static inline const struct delays *delays_in(struct analysis *analysis)
{
	if (!analysis->has_delays && !is_blank(&analysis->model))
		analysis->delays = delays_of(&analysis->model, 0);
	analysis->has_delays = true;
	return &analysis->delays;
}
