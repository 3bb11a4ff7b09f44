/* How the agent learns that libraries have been loaded. */
#pragma once

#include <stdbool.h>

/* Whether the agent came in with the program, and so binds the hooks for as long as that runs. */
bool loading_was_preloaded(void);

/* For an attach: binds the hooks, until binding_stop. */
void loading_watch(void);
