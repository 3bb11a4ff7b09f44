/* The sentences of `why` about processors and devices. */
#pragma once

#include "lib/analysis/state.h"

/* Appends whole lines: of ranks that share a core or a device, queue, or throttle. */
void tell_of_hardware(struct buffer *out, const struct analysis *analysis);
