/* The time that is no rank's work: transfers, launches and the like. */
#pragma once

#include "lib/analysis/find/search.h"

/* Finds how much of it is noise, and how much is waiting for partners that the model lacks. */
void measure_doubts(struct search *search);

/* Adds a cause for each kind of it. */
void find_overheads(struct search *search);
