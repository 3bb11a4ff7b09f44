#pragma once

/* What to call for the function `name`: the agent's hook if there is an agent, or else `real`. */
void *gputrace_cnrt_target(const char *name, void *real, void *_Atomic *cache);
