/* The files that show the calls in flight, and why a job hangs. */
#pragma once

#include "lib/base/buffer.h"
#include "lib/waits/live.h"

void render_waits(const struct live_state *state, struct buffer *out);
void render_waits_dot(const struct live_state *state, struct buffer *out);
void render_hang(const struct live_state *state, struct buffer *out);
