/*
 * Between the daemon and `gputrace-inspect sites`, in wire.h's messages. The daemon passes what it
 * holds of a process, asks about one place, and waits for the answer.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "lib/base/buffer.h"

#define SITES_MODE "sites"

/* The value of a WIRE_DATA that comes with an O_PATH descriptor. */
enum sites_file {
	SITES_PROGRAM,
	SITES_ROOT,
	SITES_FILES
};

/*
 * A question is a WIRE_REQUEST with the pid for its value, and a word that ends in NUL for each
 * frame: its return address in hex, a space, and its NAME_OBJECT's text.
 *
 * The answer is a WIRE_DONE with the index of the program's own frame, or their count if none is.
 * Its words are a line for the log or nothing, and then threes: a callee, a site and a function.
 * The first is the frame's, with no callee. If the frame called a function that has jumped on,
 * the others are that function's last calls, of which one is the true site.
 */

struct place_frame {
	uint64_t address, identity, base;
	const char *path;
};

/* These move `at` on, and give NULL or false at the end. */
const char *next_word(const char **at, const char *end);
bool place_frame_next(const char **at, const char *end, struct place_frame *frame);

/* The three words for a frame whose file cannot be read. */
void place_frame_append(struct buffer *out, const struct place_frame *frame);

/* Whether a file belongs to a runtime, its bindings, the system or gputrace, by its name. */
bool is_runtimes_file(const char *path);
