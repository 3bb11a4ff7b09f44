/* NCCL's part in the agent's life. */
#pragma once

#include "agent/core/agent.h"

/* The process uses NCCL. Returns the calling thread, or NULL if it is not traced. */
struct agent_thread *nccl_start(void);

/* A fork cannot use its parent's communicators, but its exit handlers may destroy them. */
bool nccl_is_fork(void);
