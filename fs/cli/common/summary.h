/* What `run` and `attach` print at the end. */
#pragma once

#include "fs/cli/common/cli.h"

/* Prints the session's totals on stderr, in readable units. */
void print_summary(const struct invocation *invocation);
