/* `hang` from the calls in flight alone, without the daemon's other clues. */
#pragma once

#include "lib/waits/diagnose.h"
#include "lib/waits/render/hang.h"

static inline void render_hang(const struct live_state *state, struct buffer *out)
{
	struct map jobs;

	diagnose(state, &jobs);
	render_verdicts(&jobs, &(struct clues){0}, out);
	diagnosis_free(&jobs);
}
