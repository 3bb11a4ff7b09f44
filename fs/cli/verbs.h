/* What each verb does. Each returns the exit status. */
#pragma once

#include "fs/cli/common/cli.h"

verb_fn verb_launch, verb_run, verb_attach;
verb_fn verb_new, verb_command, verb_ctl, verb_rm, verb_ls, verb_cat, verb_shutdown;
verb_fn verb_export, verb_save, verb_open;
verb_fn verb_cluster, verb_wait, verb_whatif, verb_diff, verb_top, verb_counters, verb_doctor;
verb_fn verb_steward;

/* What `open` does with its operands. */
int open_archives(const struct invocation *invocation, char *const *paths, size_t count);
