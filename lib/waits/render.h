/* The files that show the calls in flight, and why a job hangs. */
#pragma once

#include <string.h>

#include "lib/base/buffer.h"
#include "lib/waits/live.h"

void render_waits(const struct live_state *state, struct buffer *out);
void render_waits_dot(const struct live_state *state, struct buffer *out);

/* `waits.dot` of one job of `diagnose`. */
struct job;
void render_job_dot(const struct job *job, struct buffer *out);

/* Whether the text of `hang` has a verdict, or tells of calls that are stuck on something unknown.
 */
static inline bool hang_tells_of_trouble(const char *text)
{
	return *text &&
	       (strncmp(text, "none\n", strlen("none\n")) != 0 || strstr(text, "\nstalled: "));
}
