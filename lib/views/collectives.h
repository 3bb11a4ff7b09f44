/* graph.dot's note on collectives. */
#pragma once

#include "lib/views/views.h"

/* Appends each communicator's collectives as lines of a DOT label, and returns how many lines. */
size_t describe_collectives(struct buffer *out, const struct view *view);
