/* Telling the program's own frames from those of runtimes, their bindings and their launch stubs.
 */
#pragma once

#include "fs/inspect/symbols/binary.h"

/* `inner` is the frame that it called or inlined, or NULL. */
bool frame_is_own(struct binary *binary, const struct frame *frame, const struct frame *inner);

/* The innermost of an address's frames that is, or NULL. */
const struct frame *first_own_frame(struct binary *binary, struct frames frames,
				    const struct frame *inner);
