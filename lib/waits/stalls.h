/* Which of a job's calls are stalled, and which only listen. */
#pragma once

#include "lib/waits/graph.h"

void find_stalls(struct job *job);
