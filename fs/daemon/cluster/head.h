/*
 * The life of a `cluster`: its relays join, are served, and are let go. Both are called without any
 * lock, last as long as it runs, and return 0, or -errno with the reason.
 */
#pragma once

#include "fs/daemon/session/session.h"
#include "lib/base/failure.h"

/* `socket` leads to the `cluster` command. */
int head_serve(struct nodes *nodes, int socket, bool is_guest, struct failure *why);

/* Lends the connection of this node's relay to the thread in head_serve. */
int head_lend_relay(struct nodes *nodes, int socket, struct failure *why);
