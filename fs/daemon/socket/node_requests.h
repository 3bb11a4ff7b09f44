/* The requests behind `cluster`, `save` and `open`. Each returns 0 or -errno. */
#pragma once

#include "fs/daemon/socket/requests.h"

/* On the head: the `cluster` command, its relay, and `launch` asking for the setup. */
int serve_cluster(struct request *request);
int serve_relay(struct request *request);
int serve_setup(struct request *request);

/* On the other nodes; see enum ask. */
int serve_node_hello(struct request *request);
int serve_node_report(struct request *request);
int serve_node_blocks(struct request *request);
int serve_node_commands(struct request *request);

int serve_save(struct request *request);
int serve_open(struct request *request);

/* Sets request->session, making it if need be, and checks that the caller owns it. */
int nodes_open_own(struct request *request);

/* Checks the caller's right, and that the first argument is the session's origin, or 0. */
int nodes_check_origin(struct request *request, enum right right);
