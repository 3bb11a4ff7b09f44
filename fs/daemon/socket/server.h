/* The daemon's socket. Each connection has a thread until it has joined or had its answer. */
#pragma once

#include "lib/base/failure.h"

/* Returns 0, or -errno with the reason. The caller has blocked the signals that end the daemon. */
int server_open(struct failure *why);

/* Serves until a signal or a `shutdown` request comes, and then removes the socket. */
void server_run(void);

/* Answers those who asked for the shutdown, now that a new daemon could start. */
void server_finish(void);
