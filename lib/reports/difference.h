#pragma once

#include "lib/base/buffer.h"

/* Appends the table of `gputrace diff` for two texts of costs.h, and gives the total of each. */
void render_difference(const char *a, const char *b, double totals_ns[2], struct buffer *out);
