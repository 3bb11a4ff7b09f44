/* The mistake that is likely behind a hang: a wrong tag, communicator, peer, root or order. */
#pragma once

#include "lib/base/buffer.h"
#include "lib/waits/graph.h"
#include "lib/waits/unreceived.h"

/* Appends a line for each of the first few. */
void tell_likely_mistakes(struct buffer *out, struct job *job, const struct unreceived *unreceived);

/* Whether the call itself seems wrong, and not just held up. */
bool wait_is_in_doubt(const struct wait *wait);
