/* The critical path, added up. */
#pragma once

#include "lib/analysis/model/model.h"
#include "lib/waits/render/rank_list.h"

struct stretch {
	const struct activity *activity;
	int64_t total_ns;
	struct rank_list ranks; /* in order */
};

struct path {
	struct stretch *items; /* longest first */
	size_t count;
};

struct path path_of(const struct model *model);
void path_free(struct path *path);
