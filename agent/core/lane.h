/*
 * A ring that belongs to no thread. A queue's device work is collected by whichever thread finds
 * it done, and stays in order only if all of it goes through one ring.
 */
#pragma once

#include "agent/core/agent.h"

/*
 * As agent_thread, for `lane`, which is static and starts zeroed. The caller's own lock keeps two
 * threads from using it at once. It never joins a session: NULL unless the process is traced.
 */
struct agent_thread *agent_lane(struct agent_thread *lane);
