/* Pointing the program's imports at the hooks, and back. All of it needs hooks_load. */
#pragma once

#include "lib/abi/attach_mailbox.h"

/* False if the session has let go of the process meanwhile. */
bool rebind_begin(void);

/* For the agent's own thread, from time to time. Returns whether libraries have come or gone. */
bool rebind_all(struct reach *reach);

/* For any thread. It keeps errno. */
void rebind_new_objects(void);

/* It does not wait for the loader, whatever the program does. */
void rebind_end(void);
