/* `gputrace whatif`: replaying the run with changes. */
#pragma once

#include "lib/analysis/analysis.h"

/* `text` has a change on each line. Returns 0, or -EINVAL with the reason. */
int whatif_check(const char *text, struct failure *why);

/* Appends the `key value` lines. Returns 0, or -errno with the reason. */
int whatif_render(struct analysis *analysis, const char *text, struct buffer *out,
		  struct failure *why);
