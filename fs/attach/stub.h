/* The code that is copied into the target, to load the agent on a new thread there. */
#pragma once

#include "lib/abi/attach_mailbox.h"

/* The linker defines these around the section that holds both functions. */
extern const char __start_attach_stub[], __stop_attach_stub[];

/* Runs on the borrowed thread, and only starts the other. */
void stub_start(struct attach_mailbox *mailbox);
void *stub_load(void *argument);
