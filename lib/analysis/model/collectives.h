#pragma once

#include "lib/analysis/model/draft.h"

/* Finds the members of each collective, and adds the edges between them. */
void collectives_link(struct draft *draft);
