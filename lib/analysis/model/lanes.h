#pragma once

#include "lib/analysis/model/draft.h"

/* Adds the lanes and the links of a process, as `draft->rank`, and frees its records. */
void lanes_add_process(struct draft *draft, const struct captured_process *process);
