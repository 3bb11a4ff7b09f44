/* `gputrace whatif`: replaying the run with changes. */
#pragma once

#include "lib/analysis/analysis.h"

/* `changes` has one on each line. Returns 0, or -EINVAL with the reason. */
int whatif_check(const char *changes, struct failure *why);

/* Appends the `key value` lines. Returns 0, or -errno with the reason. */
int whatif_render(struct analysis *analysis, const char *changes, struct buffer *out,
		  struct failure *why);
