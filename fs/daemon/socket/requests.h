/* What a command may ask over the socket. */
#pragma once

#include "fs/daemon/session/caller.h"

/* Answers a REQUEST's payload, up to DONE. True if the daemon is to end first, and DONE is owed. */
bool request_serve(int socket, const struct caller *caller, const char *payload, size_t size);
