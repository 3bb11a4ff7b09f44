#pragma once

#include "lib/analysis/find/cause.h"

/* `own` is room for a replay. Returns 0 or -errno; free them either way. */
int causes_find(struct causes *causes, const struct model *model, int64_t *own);
void causes_free(struct causes *causes);
