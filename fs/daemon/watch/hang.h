/* A session's hangs, with what the stacks and the recorded sends add to the calls in flight. */
#pragma once

#include "fs/daemon/cluster/archive.h"
#include "lib/base/buffer.h"
#include "lib/waits/alarms/vigil.h"

/* What `hang` has lately read, so that those who poll it do not keep the job being read. */
struct culprit_stacks *culprit_stacks_new(void);
void culprit_stacks_free(struct culprit_stacks *kept);

/* These are called without any lock. */

/* The `hang` file. */
void hang_render(struct session *session, struct buffer *out);

/* Raises what a vigil has found, with the postmortem of a hang. */
void hang_raise(struct session *session, const struct live_state *state, struct job *job,
		const struct finding *finding, bool is_local);

/* Keeps the scene while the job has a verdict. Only once that `is_told` does it have stacks. */
void hang_note_scene(struct session *session, const struct live_state *state, const struct job *job,
		     bool is_told);

/* Copies the scene of a job that is held up, or was when it failed or was killed. */
void hang_copy_scene(struct session *session, struct scene *copy);
