#pragma once

#include "fs/daemon/session/session.h"

/* The events lost that a full store has had no room to tell of. With the lock. */
uint64_t status_untold_loss(const struct session *session);

/* The `status` file. */
void status_render(struct session *session, struct buffer *out);
