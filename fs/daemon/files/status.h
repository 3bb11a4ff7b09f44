#pragma once

#include "fs/daemon/session/session.h"
#include "lib/base/buffer.h"

/* The `status` file. */
void status_render(struct session *session, struct buffer *out);
