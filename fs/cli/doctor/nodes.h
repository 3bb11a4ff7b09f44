/* `doctor` on the other nodes, and on what the batch system allows. */
#pragma once

#include "fs/cli/common/cli.h"
#include "fs/cli/doctor/health.h"
#include "lib/nodes/hosts.h"

#define DOCTOR_NODE_OPTION "from-head"

/* Runs `doctor` on each host, and prints like findings once. Returns the worst. */
enum health doctor_check_nodes(const struct invocation *invocation, const struct hosts *hosts);

/* On one of those: whether it shares a folder with the head. `token` came with the option. */
enum health doctor_check_sharing(const char *token);
