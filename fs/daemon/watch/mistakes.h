/* The alerts `mismatch`, `unreceived`, `leak`, `unsafe` and `error`. */
#pragma once

#include "fs/daemon/watch/check.h"
#include "lib/waits/unreceived.h"

extern const struct check mistakes_check;

/* Appends what the ranks of all nodes have sent, and nobody has received. It takes the locks. */
void session_unreceived(struct session *session, struct unreceived *out);
