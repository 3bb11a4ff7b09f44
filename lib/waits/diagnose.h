/* From a live state to each job's wait-for graph and verdict. */
#pragma once

#include "lib/waits/graph.h"

/* Fills `jobs` with a struct job for each, in the order they joined. */
void diagnose(const struct live_state *state, struct map *jobs);
void diagnosis_free(struct map *jobs);
