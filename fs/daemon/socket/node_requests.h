/* The requests behind `cluster`, `save` and `open`. Each returns 0 or -errno. */
#pragma once

#include "fs/daemon/socket/answer.h"

/* On the head: the `cluster` command, its relay, and `launch` asking for the setup. */
int serve_cluster(struct request *request);
int serve_relay(struct request *request);
int serve_setup(struct request *request);

/* On the other nodes; see enum ask. */
int serve_node_hello(struct request *request);
int serve_node_glance(struct request *request);
int serve_node_report(struct request *request);
int serve_node_blocks(struct request *request);
int serve_node_excerpt(struct request *request);
int serve_node_stacks(struct request *request);
int serve_node_commands(struct request *request);

int serve_save(struct request *request);
int serve_save_job(struct request *request);
int serve_open(struct request *request);
