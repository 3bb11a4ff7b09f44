/* Finding the culprits and the deadlocks in a job's graph. */
#pragma once

#include "lib/waits/graph.h"

/* Sets each actor's role, and the job's verdict. */
void job_judge(struct job *job);
