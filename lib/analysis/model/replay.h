/* Running a model again with some of its own times changed. */
#pragma once

#include "lib/analysis/model/model.h"

/* Sets `own`, which has room for each point, to the observed times; change them, and replay. */
void replay_reset(const struct model *model, int64_t *own);

/* Returns the run's length. It uses `own` up. `latency_ns` is added to every hop between ranks. */
int64_t replay(const struct model *model, int64_t *own, int64_t latency_ns);

/* Takes all transfers' own times away. */
void replay_ideal_network(const struct model *model, int64_t *own);
