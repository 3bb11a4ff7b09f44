/* The texts beside a job's archive. Each returns the exit status, having said what is wrong. */
#pragma once

#include "fs/cli/common/cli.h"

/* why.txt, alerts.txt, and postmortem.txt if there is one. */
int results_write_texts(const struct invocation *invocation, const char *results);

/* What stands in why.txt until then. */
int results_write_placeholder(const char *results, struct failure *why);

/* Makes `copy` the invocation for a new session that shows the archive. Remove it afterwards. */
int results_open(const struct invocation *invocation, const char *results, struct invocation *copy);

/* For when the head has been killed: waits a little for all parts, and writes the texts from them.
 */
int results_from_late_parts(const struct invocation *invocation, const char *results);
