#pragma once

#include "lib/analysis/model/model.h"

/* The arguments are as for capture_read and extent_of. Returns 0 or -errno; free it either way. */
int model_build(struct model *model, struct task *task, int64_t from_ns, int64_t to_ns,
		const int64_t *bounds, size_t step_count);
void model_free(struct model *model);
