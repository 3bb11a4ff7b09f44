/* Where the core calls agent/faults/. */
#pragma once

#include "agent/core/agent.h"
#include "agent/markers/gputrace.h"

/*
 * On the link thread: after each change of settings, before the command that made it returns;
 * after a release, when there are no rules; and at least once a second. It must not block, use
 * descriptors or start threads. Returns the ns after which it wants to run again.
 */
int64_t faults_tick(void);

/* On the launching thread, while the session has rules. */
void faults_before_launch(const struct gputrace_launch *launch);
