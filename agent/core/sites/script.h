/* Where a call comes from an interpreter, its site is the line of the script that this is running.
 */
#pragma once

#include <stdint.h>

#include "agent/core/sites/image.h"

struct interpreter {
	/* The calling thread's line as a NAME_LINE, or NAME_NONE. */
	uint32_t (*find_line)(struct interpreter *interpreter);
};

/*
 * Set by the part that knows a language. It is asked once about each image, and gives NULL for one
 * that is no interpreter. What it gives is never freed.
 */
extern struct interpreter *(*agent_find_interpreter)(const struct image *image, const char *path);
